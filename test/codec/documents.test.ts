import { expect, test } from "vitest";
import { documentsIn } from "../../src/codec/json/documents.js";

test("finds the end of a string of any length, wherever its quotes and backslashes fall", () => {
  const values = [];
  for (let length = 0; length < 100; length++) {
    for (const tricky of ['"', "\\", '\\"', "\\\\", '"]"', "\\".repeat(45)]) {
      const half = "x".repeat(length) + tricky;
      values.push([half], [half + half]);
    }
  }
  const file = Buffer.from(JSON.stringify(values));
  expect(Array.from(documentsIn(file, { lines: false }), ({ value }) => value)).toEqual(values);
});

test("refuses endless nesting without parsing it", () => {
  const file = Buffer.alloc(1_000_000, "[");
  for (const lines of [true, false]) expect(() => [...documentsIn(file, { lines })]).toThrow("100 levels deep");
});

test("refuses an oversized job, but not as many bytes of small jobs on one line", () => {
  const count = (text: string) => () => [...documentsIn(Buffer.from(text), { lines: true })].length;
  const megabyte = "x".repeat(2 ** 20);
  expect(count(`{}\n{"a":"\\"}${megabyte.repeat(60)}`)).toThrow("the job on line 2 is larger than the limit of 50 MB");
  expect(count(`[${`{"a":"${megabyte}"},`.repeat(60)}{}]`)()).toBe(61);
});

test("reads values that straddle its window, and places a fault far into the file", () => {
  const values = [
    ["é".repeat(524_280)],
    1234567890,
    ["x".repeat(3_000_000)],
    ...Array(200).fill({ a: "b".repeat(9000) }),
  ];
  const text = `\ufeff[${values.map((value) => JSON.stringify(value)).join(",\n")},${" ".repeat(2_000_000)}\n  true`;
  const read = (end) => Array.from(documentsIn(Buffer.from(text + end), { lines: false }), ({ value }) => value);
  expect(read("]")).toEqual([...values, true]);
  expect(() => read(" ?")).toThrow("line 204, column 8");
});
