import { expect, test } from "vitest";
import { RowMeter } from "../../src/codec/row-meter.js";

/** Gives the meter `start`, and then 51 MB of `line`. */
const feed = (start: string, line: string) => () => {
  const meter = new RowMeter();
  const megabyte = Buffer.from(line.repeat(2 ** 20 / line.length + 1));
  meter.add(Buffer.from(start));
  for (let count = 0; count < 51; count++) meter.add(megabyte);
};

test.each([
  ["one line", "a,b\n1,", "x"],
  ["a cell of many lines", 'a,b\n1,"', "some text\r\n"],
  ["a cell with doubled quotes", 'a;b\n1; "', `${"x".repeat(500)} said ""hi""\n`],
])("a CSV row past the limit is refused as it arrives: %s", (_, start, line) => {
  expect(feed(start, line)).toThrow("a row is larger than the limit of 50 MB");
});

test("a quote inside a cell does not join the rows below it", () => {
  expect(feed('a,b\n1,27" screen\n"x\n""y""",2\n', "1,2\n")).not.toThrow();
});
