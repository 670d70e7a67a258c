// Each kind of note has one module, which alone names, reads and writes it.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support/command.js";

const SRC = join(ROOT, "src");
const sources = readdirSync(SRC, { recursive: true, encoding: "utf8" })
  .filter((path) => path.endsWith(".ts"))
  .map((path) => ({ path, code: readFileSync(join(SRC, path), "utf8").replace(/^\s*(\/\/|\/?\*).*$/gm, "") }));
const filesWith = (pattern: RegExp) =>
  sources
    .filter(({ code }) => pattern.test(code))
    .map(({ path }) => path)
    .sort();

const DECLARATION = /const \w+: NoteKind<.*> = \{\s+prefix: "(\w+):?"/g;
const kinds = sources.flatMap(({ path, code }) => [...code.matchAll(DECLARATION)].map(([, kind]) => ({ kind, path })));

test("the table of notes gives every kind with its module, and no module has two", () => {
  const page = readFileSync(join(ROOT, "docs/internals/journal.md"), "utf8");
  const rows = [...page.matchAll(/^\| `(\w+)` \|.*\| `(\S+\.ts)` \|$/gm)].map(([, kind, path]) => `${kind} in ${path}`);
  expect(rows).toContain("pause in state/pauses.ts");
  expect(kinds.map(({ kind, path }) => `${kind} in ${path}`).sort()).toEqual(rows.sort());
  expect(new Set(kinds.map(({ path }) => path)).size).toBe(kinds.length);
});

test("no other module names a kind, not even Notes", () => {
  const elsewhere = kinds.flatMap(({ kind, path }) =>
    filesWith(new RegExp(`["\`]${kind}:["*$]|prefix: "${kind}"`))
      // Drivers store notes without interpreting them, and have names of their own for other things.
      .filter((other) => other !== path && !/^(drivers|contract)\//.test(other))
      // A schedule's own task is named `schedule:NAME` too.
      .filter((other) => !(kind === "schedule" && other === "config/schedules.ts"))
      .map((other) => `${other} names ${kind}`),
  );
  expect(elsewhere).toEqual([]);
});

test("no module hands its kind to another, or makes one up where it is used", () => {
  expect(filesWith(/export const \w+: NoteKind</)).toEqual([]);
  expect(filesWith(/\.of(<.*>)?\(\{\s*prefix/)).toEqual(["codec/old-data/notes.ts"]);
});

test("outside the drivers, the texts of notes are read and written only through Notes", () => {
  // `forget` takes a person out of every text, whatever its kind.
  const callers = (call: RegExp) => filesWith(call).filter((path) => !/^(drivers|contract|admin\/forget)\//.test(path));
  expect(callers(/\.swapNote\(/)).toEqual(["state/notes.ts"]);
  expect(callers(/\.readNotes\(/)).toEqual([
    "admin/backup/backup.ts", // It reads only to open the store.
    "codec/old-data/history.ts",
    "monitor/status/status.ts", // It hands the texts to the file driver, which owns `removals`.
    "state/notes.ts",
  ]);
});
