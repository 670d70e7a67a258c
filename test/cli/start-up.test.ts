// A command's start-up time follows from the code that it loads, which unlike a time can be checked exactly.
import { expect, test } from "vitest";
import { BIN } from "../support/command.js";
import { makeHome } from "../support/home.js";

const REPORT = `process.on("exit", () => {
  const { script } = process.mainModule.exports;
  require("node:fs").writeFileSync(__dirname + "/loaded.json", JSON.stringify({
    usedBytecode: script.cachedDataRejected === false,
    files: Object.keys(require.cache).filter((file) => file !== __filename),
    builtIns: process.moduleLoadList.map((name) => name.replace("NativeModule ", "")),
  }));
});`;

/** Each of these takes Node a millisecond or more to load. */
const HEAVY_BUILT_INS = ["child_process", "crypto", "net", "tty"];

test.each([
  ["add", ["--to", "ada@example.com", "--subject", "Hi", "--message", "<p>Hi</p>"]],
  ["sendmail", ["-t", "-i"]],
  ["run", []],
])("%s starts from saved bytecode, and loads no package", async (command, flags) => {
  const home = makeHome({
    config: { tasks: { Report: { command: ["true"] } } },
    env: { SMTP_HOST: "127.0.0.1", SMTP_FROM: "shop@example.com" },
  });
  await home.addMail("later@example.com", "--delay", "1d");
  const env = { NODE_OPTIONS: `--require ${home.write("report.cjs", REPORT)}` };
  const { code, stderr } = await home.start([command, ...flags], { env, input: "To: ada@example.com\n\nHi\n" }).ended;
  expect(code, stderr).toBe(0);

  const { usedBytecode, files, builtIns } = JSON.parse(home.read("loaded.json"));
  expect(usedBytecode).toBe(true);
  expect(files).toEqual([BIN]);
  expect(builtIns.filter((name) => HEAVY_BUILT_INS.includes(name))).toEqual([]);
});
