import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { shellWord } from "../../src/util/text.js";
import { BIN, ROOT, start } from "./command.js";
import { makeHome } from "./home.js";

const NAMED_BLOCK = /^```\w+ title="(?<name>[^"]+)"\n(?<code>[\s\S]*?)^```$/gm;

/** The code blocks of a page, such as `docs/tasks.md`, that are named by opening with ```js title="name.js". */
export function examplesOf(page: string) {
  const examples = new Map<string, string>();
  for (const [, name = "", code = ""] of readFileSync(join(ROOT, page), "utf8").matchAll(NAMED_BLOCK)) {
    if (examples.has(name)) throw new Error(`${page} has two examples named ${name}`);
    examples.set(name, code);
  }
  return examples;
}

/** One named block. Throws if the page has none of that name. */
export function example(page: string, name: string) {
  const code = examplesOf(page).get(name);
  if (code === undefined) throw new Error(`${page} has no example named ${name}`);
  return code;
}

/** A home that holds the page's example files, and a way to run its shell examples there with the built command. */
export function exampleHome(page: string) {
  const home = makeHome();
  for (const [name, code] of examplesOf(page)) {
    if (/^\S+\.\w+$/.test(name)) home.write(name, code, name.endsWith(".sh") ? 0o700 : 0o600);
  }
  const jobq = `jobq() { ${shellWord(process.execPath)} ${shellWord(BIN)} "$@"; }`;
  const runExample = async (name: string) => {
    const options = { cwd: home.dir, env: { JOBQ_HOME: home.dir } };
    const result = await start("/bin/sh", ["-ec", `${jobq}\n${example(page, name)}`], options).ended;
    expect(result.code, result.stderr).toBe(0);
    return result;
  };
  return { ...home, runExample };
}
