#!/usr/bin/env node
// Starts the built command from the bytecode that the build saved, since compiling it takes longer than running it.
// V8 ignores bytecode from another version of Node, and compiles the source as usual.
const { existsSync, readFileSync } = require("node:fs");
const { join } = require("node:path");
const { Script } = require("node:vm");

// Reading bytecode takes time too, so each frequent command has its own. A wrong guess only makes the start slower.
const command = process.argv.find((word) => ["add", "run", "sendmail"].includes(word)) ?? "other";
const bytecode = join(__dirname, "../dist/bytecode", command);
const cachedData = existsSync(bytecode) ? readFileSync(bytecode) : undefined;
const filename = join(__dirname, "../dist/cli.js");
const script = new Script(readFileSync(filename, "latin1"), { filename, cachedData });
script.runInThisContext()(require, filename);
// The build saves the bytecode through these.
module.exports = { script, bytecode };
