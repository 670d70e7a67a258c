// Runs before each file of `npm run test:fast`. A test is skipped as soon as it starts a child process or a server,
// so a file can mix such tests with others. The config lists the files for which that does not work.
import childProcess from "node:child_process";
import { syncBuiltinESMExports } from "node:module";
import { Server } from "node:net";
import { TestRunner } from "vitest";

function skipTest(): never {
  TestRunner.getCurrentTest()?.context.skip();
  throw new Error("This suite starts a process or a server before its tests. Guard it with describe.skipIf(lacks(…)).");
}

for (const name of ["spawn", "spawnSync", "execFile", "execFileSync", "execSync", "fork"])
  childProcess[name] = skipTest;
Server.prototype.listen = skipTest;
syncBuiltinESMExports();
