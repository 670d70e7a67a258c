import { appendFileSync, existsSync } from "node:fs";
import { expect, test } from "vitest";
import { makeHome } from "../support/home.js";

test("a large backup of small jobs is restored in the heap of a 512 MB container, digit for digit", {
  timeout: 120_000,
}, async () => {
  const home = makeHome();
  const data = `{"n":912345678901234567,"text":"${"x".repeat(30)}"}`;
  const entry = (_, n) =>
    `{"id":"job_6b5dc6440883b0.${n}","taskName":"T","taskData":${data},"queue":"default","attempts":0,"state":"pending","createdAt":"2026-01-01T00:00:00.000Z"}\n`;
  home.write("backup", Array.from({ length: 170_000 }, entry).join(""));
  const capped = { env: { NODE_OPTIONS: "--max-old-space-size=256" } };
  expect((await home.start(["add", "--batch", home.path("backup")], capped).ended).code).toBe(0);
  expect(home.read("jobs.json").split(data)).toHaveLength(170_001);
});

/** A JSON Lines file of `count` jobs, each with `bytes` of text that is not all ASCII. */
function writeBatch(home, count, bytes) {
  const dataOf = (n) => `{"n":${n},"big":912345678901234567,"text":"é✓${"x".repeat(bytes)}"}`;
  for (let from = 0; from < count; from += 100) {
    const lines = Array.from({ length: 100 }, (_, n) => `{"taskName":"T","taskData":${dataOf(from + n)}}\n`);
    appendFileSync(home.path("batch"), lines.join(""));
  }
  return dataOf;
}

const underCap = (home, ...args) => home.start(args, { env: { NODE_OPTIONS: "--max-old-space-size=100" } }).ended;

test.each([
  [60_000, 2000],
  [200, 600_000],
])(
  "a batch of %i jobs with more data than the heap holds is stored whole",
  { timeout: 120_000 },
  async (count, bytes) => {
    const home = makeHome();
    const dataOf = writeBatch(home, count, bytes);
    const { code, stdout } = await underCap(home, "add", "--batch", home.path("batch"));
    expect([code, stdout.trim().split("\n").length]).toEqual([0, count]);
    const stored = home.read("jobs.json").match(/(?<="taskData": ).*(?=,$)/gm);
    expect(stored.length).toBe(count);
    expect(stored.findIndex((data, n) => data !== dataOf(n))).toBe(-1);
  },
);

test("a batch that no file queue could hold is refused before its end is read", { timeout: 120_000 }, async () => {
  const home = makeHome();
  writeBatch(home, 300, 1_000_000);
  appendFileSync(home.path("batch"), "not JSON");
  const { code, stderr } = await underCap(home, "add", "--batch", home.path("batch"));
  expect([code, existsSync(home.path("jobs.json"))]).toEqual([65, false]);
  expect(stderr).toContain("line 269: the jobs up to here are past the limit of 256 MB");
});
