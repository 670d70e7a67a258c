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
