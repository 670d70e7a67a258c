// The rules of docs/internals/architecture.md for which folder may import which. Type imports count too.

import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support/command.js";

/** A folder may import only the rows below its own. */
const ROWS = [
  ["cli"],
  ["web"],
  ["index.ts"],
  ["queue"],
  ["admin"],
  ["monitor"],
  ["outbox", "schedules"],
  ["jobs"],
  ["cron", "contract"],
  ["config"],
  ["worker", "drivers", "mail", "tasks"],
  ["state"],
  ["codec"],
  ["model"],
  ["util"],
];

const SRC = join(ROOT, "src");
const files = readdirSync(SRC, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".ts"));
const imports = files.flatMap((from) =>
  [...readFileSync(join(SRC, from), "utf8").matchAll(/(?:from|import\(?)\s*"(\.[^"]+)\.js"/g)].map(([, path]) => ({
    from,
    to: `${join(dirname(from), path)}.ts`,
  })),
);

const topOf = (path: string) => path.split("/")[0];
const rowOf = (path: string) => ROWS.findIndex((row) => row.includes(topOf(path)));
const named = (found: typeof imports) => found.map(({ from, to }) => `${from} imports ${to}`);
const between = (isBanned: (from: string, to: string) => boolean) =>
  named(imports.filter(({ from, to }) => topOf(from) !== topOf(to) && isBanned(from, to)));

test("every folder of the source has a row", () => {
  expect([...new Set(files.map(topOf))].sort()).toEqual(ROWS.flat().sort());
});

test("a folder imports only the rows below it", () => {
  expect(between((from, to) => rowOf(to) <= rowOf(from))).toEqual([]);
});

test("jobs never imports mail, and the others import only its entry point", () => {
  expect(between((from, to) => topOf(to) === "mail" && (topOf(from) === "jobs" || to !== "mail/index.ts"))).toEqual([]);
});

test("queue has only the public classes and the wiring of a run, and so stays small", () => {
  const lines = files.filter((name) => topOf(name) === "queue").map((name) => readFileSync(join(SRC, name), "utf8"));
  expect(lines.join("").split("\n").length).toBeLessThan(2500);
});

test("the dashboard imports only the public library", () => {
  expect(between((from, to) => topOf(from) === "web" && !["index.ts", "util"].includes(topOf(to)))).toEqual([]);
});

test("only the registry imports the folder of a server's driver", () => {
  const folderOf = (path: string) => path.split("/").slice(0, 2).join("/");
  const servers = files.filter((name) => /^drivers\/(?!file\/)\w+\/descriptor\.ts$/.test(name)).map(folderOf);
  expect(servers).toContain("drivers/redis");
  const entering = imports.filter(({ from, to }) => servers.includes(folderOf(to)) && folderOf(from) !== folderOf(to));
  expect(named(entering).sort()).toEqual(
    servers.map((name) => `drivers/registry.ts imports ${name}/descriptor.ts`).sort(),
  );
});

test("no sibling folders import each other at any depth, not even through a third", () => {
  const crossings = imports.flatMap((one) => {
    const [from, to] = [one.from, one.to].map((path) => path.split("/").slice(0, -1));
    const depth = from.findIndex((name, index) => name !== to[index]);
    if (depth === -1 || depth >= to.length) return [];
    const [source, target] = [from, to].map((names) => names.slice(0, depth + 1).join("/"));
    return [{ ...one, source, target }];
  });
  const reached = (folder: string) => {
    const found = new Set([folder]);
    for (const next of found) for (const { source, target } of crossings) if (source === next) found.add(target);
    return found;
  };
  const reachedFrom = new Map([...new Set(crossings.map(({ target }) => target))].map((one) => [one, reached(one)]));
  expect(named(crossings.filter(({ source, target }) => reachedFrom.get(target)?.has(source)))).toEqual([]);
});
