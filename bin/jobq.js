#!/usr/bin/env node
// Starts the built command from the bytecode that the build saved, since compiling it takes longer than running it.
// V8 ignores bytecode from another version of Node, and compiles the source as usual.
const { existsSync, readFileSync } = require("node:fs");
const { join } = require("node:path");
const { Script } = require("node:vm");

const filename = join(__dirname, "../dist/cli.js");
const bytecode = join(__dirname, "../dist/cli.bytecode");
const cachedData = existsSync(bytecode) ? readFileSync(bytecode) : undefined;
module.exports = new Script(readFileSync(filename, "latin1"), { filename, cachedData });
module.exports.runInThisContext()(require, filename);
