// Users' entries had fields of their own, under names that jobq has since taken.
import { expect, test } from "vitest";
import { decodeEntry, formatEntry } from "../../src/codec/entry.js";
import { makeHome } from "../support/home.js";

const TIME = "2031-01-01T00:00:00.000Z";
const ENTRY = { id: "own", taskName: "Broken", taskData: {} };
const read = (text) => decodeEntry(text, JSON.parse(text), { id: "new", queue: "default", createdAt: 0 });

test.each([
  { timeline: "Q3", keyUntil: "renewal", givesUpAt: "never" },
  { timeline: [], keyUntil: TIME, givesUpAt: TIME },
  { key: "k", keyUntil: 5, retryAt: TIME, givesUpAt: TIME },
  { key: "k", keyUntil: "2031-01-01", state: "failed", retryAt: TIME, givesUpAt: TIME },
  { key: "k", keyUntil: null, timeline: null, givesUpAt: null },
])("%j is written back as it was, and leaves the key alone", (own) => {
  const job = read(JSON.stringify({ ...ENTRY, ...own }));
  expect([job.taskName, job.key, job.timedKey]).toEqual(["Broken", own.key, undefined]);
  expect(JSON.parse(formatEntry(job, own.state))).toMatchObject(own);
});

test("jobq's own, in a listing, are not taken for a user's", () => {
  const fields = { key: "k", keyUntil: TIME, retryAt: TIME, timeline: [{ at: TIME, event: "retried" }] };
  const job = read(JSON.stringify({ ...ENTRY, ...fields, state: "delayed", givesUpAt: TIME }));
  expect(job).toMatchObject({ extra: undefined, timedKey: { name: "k" }, timeline: [{ event: "retried" }] });
});

test("a user's field is not replaced by a forecast", () => {
  const job = read(JSON.stringify({ ...ENTRY, givesUpAt: "never" }));
  expect(formatEntry(job, "delayed", { givesUpAt: 0 }).match(/"givesUpAt".*/g)).toEqual(['"givesUpAt": "never"']);
});

test("a user's timeline outlasts a retry, an edit and a run", async () => {
  const own = { timeline: ["drafted"], keyUntil: "renewal", givesUpAt: "never" };
  const home = makeHome({ config: { tasks: { Broken: { command: ["false"], attempts: 1 } } } });
  home.write("jobs.json", JSON.stringify([{ ...ENTRY, ...own, state: "failed" }]));
  expect((await home.jobq("retry", "own")).code).toBe(0);
  expect((await home.jobq("edit", "own", "--data", '{"n":1}')).code).toBe(0);
  await home.jobq("run");
  expect(JSON.parse(home.read("jobs.json"))).toMatchObject([{ ...own, taskData: { n: 1 }, state: "failed" }]);
});
