#!/usr/bin/env node
// Starts the built command from the bytecode that the build saved, since compiling it takes longer than running it.
const { existsSync, readFileSync, statSync } = require("node:fs");
const { join } = require("node:path");
const { Script } = require("node:vm");

// V8 accepts bytecode from another build of Node that has the same V8, and then crashes. So bytecode is filed under the
// Node that wrote it, and any other Node compiles the source. The program's size and time tell two builds of one
// version apart, such as a distribution's and its security update.
const { size = 0, mtimeMs = 0 } = statSync(process.execPath, { throwIfNoEntry: false }) ?? {};
const node = [process.version, process.platform, process.arch, size, Math.floor(mtimeMs / 1000)].join("-");
// Reading bytecode takes time too, so each frequent command has its own. A wrong guess only makes the start slower.
const command = process.argv.find((word) => ["add", "run", "sendmail"].includes(word)) ?? "other";
const bytecode = join(__dirname, "../dist/bytecode", `${node}-${command}`);
const cachedData = existsSync(bytecode) ? readFileSync(bytecode) : undefined;
const filename = join(__dirname, "../dist/cli.js");
const script = new Script(readFileSync(filename, "latin1"), { filename, cachedData });
// The build saves the bytecode through these, and `doctor` looks for it.
module.exports = { script, bytecode };
script.runInThisContext()(require, filename);
