// Jobs that are larger than any block in which jobq reads or writes.
import { appendFileSync } from "node:fs";
import { expect, test } from "vitest";
import { makeHome } from "../support/home.js";

const BYTES = 3_000_000;
const listOf = (item, separator) => `[${`${item}${separator}`.repeat(BYTES / (item + separator).length)}0]`;

const SHAPES = {
  "a text that is not all Latin": () => `"${"😀x".repeat(100_000)}${"x".repeat(BYTES)}"`,
  "a million values": () => listOf("{}", ","),
  "an indented export": () => listOf('{\n"id":1,\n"n":"✓"\n}', ",\n"),
};

test.each(Object.keys(SHAPES))("every command keeps a large job whole: %s", { timeout: 180_000 }, async (shape) => {
  const home = makeHome({ config: { tasks: { T: { command: ["sh", "-c", 'cat > "$JOBQ_JOB_ID"'] } } } });
  const jobq = async (...args) => {
    const { code, stdout, stderr } = await home.start(args).ended;
    expect(code, `${args[0]}: ${stderr}`).toBe(0);
    return stdout;
  };
  const given = SHAPES[shape]();
  const data = given.replaceAll("\n", "");
  const ids = [
    await jobq("add", "--task", "T", "--data", `@${home.write("data", given)}`),
    await jobq("add", "--batch", home.write("batch", `{"taskName":"T","taskData":${given}}`)),
    await jobq("add", "--raw", `@${home.write("raw", `{"job":"T","data":${given}}`)}`),
  ].map((line) => line.trim());
  const copiesPrinted = async (...args) => (await jobq(...args)).split(data).length - 1;

  expect(await copiesPrinted("list", "--json")).toBe(3);
  expect(await copiesPrinted("show", ids[0])).toBe(1);
  expect(await copiesPrinted("show", ids[1], "--json")).toBe(1);
  expect(await copiesPrinted("edit", ids[2], "--attempts", "5", "--json")).toBe(1);
  // After an edit by hand, the whole file has to be read again.
  appendFileSync(home.path("jobs.json"), "\n");
  await jobq("run");
  expect(ids.map((id) => home.read(id).trim() === data)).toEqual([true, true, true]);
});
