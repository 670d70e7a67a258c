import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { expect, onTestFinished } from "vitest";
import { BIN, start } from "./command.js";
import { temporaryFolder } from "./home.js";
import { lacks } from "./programs.js";

const OWN_MOUNTS = ["--map-root-user", "--mount"];

export const cannotMount = lacks(
  "the right to mount a file system (unshare)",
  spawnSync("unshare", [...OWN_MOUNTS, "mount", "-t", "tmpfs", "none", tmpdir()]).status === 0,
);

/** A home on a real file system of its own. It is mounted in a namespace that ends with the test. */
export async function homeOnSmallDisk(size: string) {
  const dir = temporaryFolder();
  const script = `mount -t tmpfs -o size=${size},mode=700 none "$0" && echo mounted && cat`;
  const holder = spawn("unshare", [...OWN_MOUNTS, "sh", "-c", script, dir]);
  onTestFinished(() => void holder.stdin.end());
  await once(holder.stdout, "data");
  const inside = ["--target", String(holder.pid), "--user", "--mount", "--preserve-credentials"];
  const path = (name: string) => `/proc/${holder.pid}/root${dir}/${name}`;

  function startJobq(args: string[], input?: string) {
    const started = start("nsenter", [...inside, process.execPath, BIN, ...args], { env: { JOBQ_HOME: dir }, input });
    onTestFinished(() => void started.child.kill("SIGKILL"));
    return started;
  }

  return {
    dir,
    /** Where this process finds a file of the home. */
    path,
    start: startJobq,
    jobq: (...args: string[]) => startJobq(args).ended,
    fill: () =>
      expect(() => {
        for (;;) appendFileSync(path("filler"), Buffer.alloc(65_536));
      }).toThrow("ENOSPC"),
    makeRoom: () => rmSync(path("filler")),
    async makeReadOnly() {
      expect((await start("nsenter", [...inside, "mount", "-o", "remount,bind,ro", dir]).ended).code).toBe(0);
    },
  };
}
