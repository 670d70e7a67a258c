import { spawnSync } from "node:child_process";
import { chmodSync, cpSync } from "node:fs";
import { join } from "node:path";
import { ROOT, start } from "./command.js";
import { temporaryFolder } from "./home.js";

export const canSwitchUser =
  !process.env.TESTS_IN_PROCESS_ONLY &&
  process.getuid() === 0 &&
  spawnSync(process.execPath, ["-v"], { uid: 4001, cwd: "/" }).status === 0;

/** Runs the command under another uid, from a copy that the user can read. It lacks the packages for sending mail. */
export function commandOfUser(uid: number, gid = uid) {
  const copy = temporaryFolder();
  for (const name of ["bin", "dist", "package.json"]) cpSync(join(ROOT, name), join(copy, name), { recursive: true });
  chmodSync(copy, 0o755);
  return (...args: string[]) =>
    start(process.execPath, [join(copy, "bin/jobq.js"), ...args], { uid, gid, env: { HOME: copy } }).ended;
}
