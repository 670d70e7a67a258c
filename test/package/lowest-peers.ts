// Runs each server driver's contract on the lowest version of its client that package.json allows. `.ci/run` runs this.
// It is no part of `npm test`, because installing needs a package registry. Arguments replace the choice of tests.
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ROOT } from "../support/command.js";

/** Each contract once, with no second ledger. Old versions of the SQL clients also differ in how they start TLS. */
const CONTRACTS = [
  ...["database", "redis", "broker"].map((driver) => `test/drivers/${driver}/contract.test.ts`),
  "test/drivers/tls.test.ts",
  ...["--testNamePattern", "^(the \\w+ driver |TLS to PostgreSQL|a URL with no TLS mode)"],
];

const { peerDependencies } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
const lowest = Object.entries<string>(peerDependencies).map(([name, range]) => {
  const [, version] = /^\^(\d+\.\d+\.\d+)/.exec(range) ?? [];
  if (!version) throw new Error(`the range of ${name} must start with its lowest version, as ^1.2.3 does`);
  return `${name}@${version}`;
});

// In the copy, Node finds the old clients first, and every other package one folder up.
const scratch = mkdtempSync(join(tmpdir(), "jobq-peers-"));
const copy = join(scratch, "jobq");
const run = (program: string, ...args: string[]) => execFileSync(program, args, { cwd: copy, stdio: "inherit" });
try {
  mkdirSync(copy);
  writeFileSync(join(copy, "package.json"), "{}");
  run(
    "npm",
    "install",
    "--engine-strict",
    "--prefer-offline",
    "--no-audit",
    "--no-fund",
    "--loglevel=error",
    ...lowest,
  );
  for (const name of ["package.json", "bin", "dist", "docs", "src", "test"])
    cpSync(join(ROOT, name), join(copy, name), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(scratch, "node_modules"));
  const tests = process.argv.length > 2 ? process.argv.slice(2) : CONTRACTS;
  run(join(ROOT, "node_modules/.bin/vitest"), "run", "--config", "test/vitest.config.mts", "--reporter=dot", ...tests);
  console.log(`The drivers work with ${lowest.join(", ")}.`);
} finally {
  rmSync(scratch, { recursive: true });
}
