import fc from "fast-check";
import { expect, test } from "vitest";
import { compact, membersOf } from "../../src/codec/json/scan.js";
import { parseJson } from "../../src/codec/json/syntax.js";
import { parseData, stringifyData } from "../../src/codec/json/values.js";

const SEEDED = { seed: 11, numRuns: 500 };
const awkward = fc.string({ unit: fc.constantFrom(...'"\\{}[],: \n1é😀') });

test("the scanner finds the same members as the parser, whatever the spacing", () => {
  fc.assert(
    fc.property(
      fc.dictionary(awkward, fc.oneof(fc.jsonValue(), awkward)),
      fc.constantFrom(0, 2, "\t"),
      (object, indent) => {
        const members = [...membersOf(JSON.stringify(object, null, indent))].map(([key, text]) => [key, compact(text)]);
        expect(members).toEqual(Object.entries(object).map(([key, value]) => [key, JSON.stringify(value)]));
      },
    ),
    SEEDED,
  );
});

test("only an integer beyond 2^53 becomes a BigInt", () => {
  const json =
    '[9007199254740991,9007199254740993,-130775545883395173,0.12345678901234567,1234567890123456789e0,"12345678901234567890"]';
  expect(parseData(json)).toEqual([
    9007199254740991,
    9007199254740993n,
    -130775545883395173n,
    ...JSON.parse(json).slice(3),
  ]);
});

test("a key named __proto__ is a key like any other", () => {
  const json = '{"__proto__":{"big":130775545883395173}}';
  expect(Object.getPrototypeOf(parseData(json))).toBe(Object.prototype);
  expect(stringifyData(parseData(json))).toBe(json);
});

test("data that JSON cannot hold is refused", () => {
  const loop = {};
  loop.self = loop;
  for (const data of [loop, () => {}])
    expect(() => stringifyData(data)).toThrow(expect.objectContaining({ code: "BAD_INPUT" }));
});

test.each([
  ['{"a": 1,\n}', "line 2, column 1: JSON allows no comma"],
  ['{\n  // note\n  "a": 1}', "line 2, column 3: JSON allows no comments"],
  ["{'a': 1}", "line 1, column 2: JSON needs straight double quotes"],
  ["", "line 1, column 1: JSON value expected"],
])("names the slip in %j", (text, words) => {
  expect(() => parseJson(text)).toThrow(words);
});

const LONG = `"${"x".repeat(5_000_000)}"`;

test.each([
  ['{"a": LONG,\n}', "line 2, column 1: JSON allows no comma"],
  ['{"a": LONG,\n "b": 01}', "line 2, column 8: the text here is malformed"],
  ['{"a": LONG,\n "b": [', "invalid JSON at line 1, column 1: the value that starts here is malformed"],
])("places the slip in the long text %j", (text, words) => {
  expect(() => parseJson(text.replace("LONG", LONG))).toThrow(words);
});
