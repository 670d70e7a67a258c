// What earlier releases stored is known only to src/codec/old-data/, and to the files that its index lists.

import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support/command.js";

const SRC = join(ROOT, "src");
const files = readdirSync(SRC, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".ts"));
const read = (name) => readFileSync(join(SRC, name), "utf8");
const shapes = files.filter((name) => name.startsWith("codec/old-data/"));
const ofDrivers = files.filter((name) => /^drivers\/\w+\/old-data\.ts$/.test(name));

/** A release such as 0.2.0, and not a part of an address such as 127.0.0.1. */
const RELEASE = /(?<![\d.])0\.\d+\.\d+(?!\.?\d)/;

test("only the files for old data name a release", () => {
  const naming = files.filter((name) => RELEASE.test(read(name)));
  expect(naming).toContain("drivers/database/old-data.ts");
  expect(naming.filter((name) => !shapes.includes(name) && !ofDrivers.includes(name))).toEqual([]);
});

test("the index of old data lists exactly those files", () => {
  const listed = read("codec/old-data/index.ts").match(/[\w/-]+\.ts\b/g) ?? [];
  const expected = [...shapes.map((name) => basename(name)).filter((name) => name !== "index.ts"), ...ofDrivers];
  expect([...listed].sort()).toEqual(expected.sort());
});
