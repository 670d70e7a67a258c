import { execFileSync } from "node:child_process";
import { closeSync, existsSync, fdatasyncSync, mkdtempSync, openSync, rmSync, writeSync } from "node:fs";
import { availableParallelism, cpus, loadavg, machine, release, tmpdir, totalmem, type } from "node:os";
import { join } from "node:path";
import { findProgram } from "../support/programs.js";
import { median } from "./report.js";

const PACKAGES = ["bullmq", "plainjob", "better-sqlite3", "graphile-worker", "nodemailer"];
const SERVERS = { Redis: "redis-server", PostgreSQL: "postgres" };

export function installPeers(): void {
  // npm writes this file last, so an install that was cut short is done again.
  if (existsSync(join(__dirname, "node_modules/.package-lock.json"))) return;
  console.error("Installing the peers. If SQLite has to be compiled, this takes a few minutes.");
  const args = ["ci", "--prefix", __dirname, "--no-audit", "--no-fund", "--loglevel=error"];
  execFileSync("npm", args, { cwd: __dirname, stdio: ["ignore", 2, 2] });
}

/** As a Markdown list. */
export function describeMachine(): string {
  const model = cpus()[0]?.model ?? "unknown";
  const cores = `${availableParallelism()} ${machine()} cores${model === "unknown" ? "" : ` (${model})`}`;
  const packages = PACKAGES.map((name) => `${name} ${require(`${name}/package.json`).version}`);
  return [
    `- ${cores}, ${Math.round(totalmem() / 2 ** 30)} GiB, ${type()} ${release()}, load ${loadavg()[0]?.toFixed(1)} at the start`,
    `- The disk appends and syncs 1 KB in ${syncTime().toFixed(3)} ms`,
    `- ${[`Node ${process.versions.node}`, ...serverVersions(), ...postfixVersion(), ...packages].join(", ")}`,
  ].join("\n");
}

function serverVersions(): string[] {
  return Object.entries(SERVERS).flatMap(([name, program]) => {
    const path = findProgram(program);
    return path ? [`${name} ${/\d+(\.\d+)+/.exec(execFileSync(path, ["--version"], { encoding: "utf8" }))?.[0]}`] : [];
  });
}

function postfixVersion(): string[] {
  const postconf = findProgram("postconf");
  return postconf ? [`Postfix ${execFileSync(postconf, ["-dh", "mail_version"], { encoding: "utf8" }).trim()}`] : [];
}

function syncTime(): number {
  const folder = mkdtempSync(join(tmpdir(), "jobq-bench-"));
  const file = openSync(join(folder, "probe"), "a");
  const record = Buffer.alloc(1024, "x");
  const times = Array.from({ length: 500 }, () => {
    const start = performance.now();
    writeSync(file, record);
    fdatasyncSync(file);
    return performance.now() - start;
  });
  closeSync(file);
  rmSync(folder, { recursive: true });
  return median(times);
}
