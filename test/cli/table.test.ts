import { expect, test } from "vitest";
import { tablePages } from "../../src/cli/output/table.js";

const ROWS = 12_000;
const COLUMNS = [
  { title: "N", cell: String },
  { title: "ERROR", cell: (row: number) => (row === ROWS ? "only the last row has an error" : "") },
];

test.each([
  ["a pipe", undefined, 1],
  ["a terminal", 80, 3],
])("a long table in %s starts before its rows end, and loses no late cell", async (_, width, titles) => {
  let read = 0;
  function* rows() {
    while (read < ROWS) yield ++read;
  }
  const lines: string[] = [];
  for await (const page of tablePages(COLUMNS, rows(), (_, text) => text, width)) {
    if (lines.length === 0) expect(read).toBeLessThan(ROWS);
    lines.push(...page.split("\n"));
  }
  expect(lines).toHaveLength(ROWS + titles);
  expect(lines.findLast((line) => line.startsWith("N"))).toMatch(/^N +ERROR$/);
  expect(lines.at(-1)).toBe("12000  only the last row has an error");
});
