// A command's start-up time follows from the code that it loads, which unlike a time can be checked exactly.
import { expect, test } from "vitest";
import { BIN } from "../support/command.js";
import { makeHome } from "../support/home.js";

const REPORT = `process.on("exit", () => {
  const { script, evaluated } = process.mainModule.exports;
  require("node:fs").writeFileSync(__dirname + "/loaded.json", JSON.stringify({
    usedBytecode: script.cachedDataRejected === false,
    modules: [...evaluated.keys()],
    files: Object.keys(require.cache).filter((file) => file !== __filename),
    builtIns: process.moduleLoadList.map((name) => name.replace("NativeModule ", "")),
  }));
});`;

/** Each of these takes Node a millisecond or more to load. */
const HEAVY_BUILT_INS = ["child_process", "crypto", "net", "stream", "tty", "zlib"];
const SELDOM_NEEDED = /^src\/(drivers\/(?!file\/)\w+|mail\/(merge|smtp)|queue\/(doctor|move)|cli\/reports)\//;
const MOST_MODULES = 130;

test.each([
  ["add", ["--to", "ada@example.com", "--subject", "Hi", "--message", "<p>Hi</p>"], /^src\/(worker|queue\/run)\//],
  ["sendmail", ["-t", "-i"], /^src\/(worker|queue\/run)\//],
  ["run", [], /^src\/(queue\/add|mail\/message\/address)/],
])("%s loads only what it needs, from saved bytecode", async (command, flags, ofOtherCommands) => {
  const home = makeHome({
    config: { tasks: { Report: { command: ["true"] } } },
    env: { SMTP_HOST: "127.0.0.1", SMTP_FROM: "shop@example.com" },
  });
  await home.addMail("later@example.com", "--delay", "1d");
  const env = { NODE_OPTIONS: `--require ${home.write("report.cjs", REPORT)}` };
  const { code, stderr } = await home.start([command, ...flags], { env, input: "To: ada@example.com\n\nHi\n" }).ended;
  expect(code, stderr).toBe(0);

  const { usedBytecode, modules, files, builtIns } = JSON.parse(home.read("loaded.json"));
  expect(usedBytecode).toBe(true);
  expect(files).toEqual([BIN]);
  expect(builtIns.filter((name) => HEAVY_BUILT_INS.includes(name))).toEqual([]);
  expect(modules.filter((name) => name.startsWith("src/cli/commands/"))).toEqual([`src/cli/commands/${command}.ts`]);
  expect(modules.filter((name) => SELDOM_NEEDED.test(name) || ofOtherCommands.test(name))).toEqual([]);
  expect(modules.length).toBeLessThanOrEqual(MOST_MODULES);
});
