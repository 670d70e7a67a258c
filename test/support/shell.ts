import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { onTestFinished } from "vitest";
import { shellWord } from "../../src/util/text.js";
import { BIN, type StartOptions, start } from "./command.js";
import { temporaryFolder } from "./home.js";
import { lacks } from "./programs.js";
import { until } from "./wait.js";

const CRONTAB = `#!/bin/sh
here=\${0%/*}
if [ "$1" != -l ]; then exec cat > "$here/table"; fi
if [ -f "$here/fault" ]; then cat "$here/fault" >&2; exit 1; fi
if [ -f "$here/table" ]; then exec cat "$here/table"; fi
echo "no crontab for tester" >&2
exit 1
`;

export const lacksTerminal = () => lacks("Linux", process.platform === "linux") || lacks("script");

/** A PATH that starts with `jobq` and a stand-in for `crontab`, so that the real crontab cannot be reached. */
export function makeShell() {
  const folder = temporaryFolder();
  const table = join(folder, "table");
  writeFileSync(join(folder, "crontab"), CRONTAB, { mode: 0o755 });
  writeFileSync(join(folder, "jobq"), `#!/bin/sh\nexec node ${shellWord(BIN)} "$@"\n`, { mode: 0o755 });
  const env = { PATH: `${folder}:${dirname(process.execPath)}:/usr/bin:/bin` };
  const run = (program: string, args: string[], options: StartOptions = {}) =>
    start(program, args, { ...options, env: { ...options.env, ...env } }).ended;
  return {
    env,
    run,
    jobq: (args: string[], options?: StartOptions) => run(process.execPath, [BIN, ...args], options),
    crontab: () => (existsSync(table) ? readFileSync(table, "latin1") : undefined),
    setCrontab: (text?: string) => (text === undefined ? rmSync(table) : writeFileSync(table, text, "latin1")),
    failToList: (message: string) => writeFileSync(join(folder, "fault"), message),
  };
}

/** Runs a shell command on a pseudo-terminal. */
export function onTerminal(command: string, { columns = 80, env = {}, cwd = "/" } = {}) {
  const child = spawn("script", ["-qec", `stty cols ${columns} rows 50; ${command}`, "/dev/null"], {
    cwd,
    env: { HOME: process.env.HOME, TERM: "xterm", LANG: "C.UTF-8", SHELL: "/bin/sh", ...env, ...makeShell().env },
  });
  let raw = "";
  child.stdout.setEncoding("utf8").on("data", (text) => {
    raw += text;
  });
  const ended = once(child, "close").then(([code]) => code);
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await ended;
  });
  const screen = () => stripVTControlCharacters(raw).replaceAll("\r", "");
  return {
    ended,
    screen,
    raw: () => raw,
    type: (keys: string) => child.stdin.write(keys),
    async answer(question: string, keys: string) {
      await until(() => screen().includes(question));
      child.stdin.write(keys);
    },
  };
}
