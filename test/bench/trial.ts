// One side's turn. It gets a folder and servers of its own, and each step is a new process of plain Node.
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import { startPostgres } from "../support/servers/postgres.js";
import type { TestServer } from "../support/servers/process.js";
import { startRedis } from "../support/servers/redis.js";
import { startApiSink } from "./api-sink.js";
import type { Side } from "./contests.js";
import { startSink } from "./sink.js";

export interface Conditions {
  signal: AbortSignal;
  /** For the measured process alone. */
  nodeFlags?: string[];
}

export interface Trial {
  contender: "jobq" | "bullmq" | "plainjob" | "graphile" | "pool";
  jobs: number;
  concurrency?: number;
  server?: keyof typeof SERVERS;
  /** Without it, the jobs do nothing. `delay` is the milliseconds added to each of the relay's replies. */
  mail?: { htmlOnly?: boolean; delay?: number; bulk?: boolean; api?: boolean };
  countSyncs?: boolean;
}

/** What a contender's process is told. */
export interface Plan extends Trial {
  folder: string;
  connection?: Record<string, unknown>;
  smtpPort?: number;
}

interface Measures {
  seconds: number;
  syncs: number;
}

type Defer = (cleanUp: () => unknown) => void;

const SERVERS = {
  redis: () => startRedis({ durable: false }),
  // Rewriting the append-only file would take a core from whoever is being measured.
  "durable redis": () => startRedis({ args: ["--auto-aof-rewrite-percentage", "0"] }),
  postgres: startPostgres,
};
/** The job that contenders/step.js runs before it starts the clock. */
export const REHEARSED_JOBS = 1;
const LONGEST_STEP_MS = 15 * 60_000;

export function drain(trial: Trial, figure: (measures: Measures) => number): Side {
  return (conditions) =>
    staged(trial, async (plan, defer) => {
      const { mail } = trial;
      const sink = mail && (await (mail.api ? startApiSink(mail.delay) : startSink(plan.folder, mail.delay)));
      if (sink) defer(sink.stop);
      plan.smtpPort = sink?.port;
      await step("fill", plan, { signal: conditions.signal });
      if (trial.server === "postgres") await analyze(String(plan.connection?.url));

      const preload = trial.countSyncs ? ["--require", join(__dirname, "contenders/count-syncs.js")] : [];
      const nodeFlags = [...preload, ...(conditions.nodeFlags ?? [])];
      const measures = await step<Measures>("drain", plan, { ...conditions, nodeFlags });
      await confirmStored(0, plan, conditions);
      if (sink) confirm(plan, "mails at the relay", (await sink.received()) - REHEARSED_JOBS, trial.jobs);
      if (trial.countSyncs && !(measures.syncs > 0)) throw new Error("no sync was seen: the count has missed them");
      return figure(measures);
    });
}

export function addRate(trial: Trial): Side {
  return (conditions) =>
    staged(trial, async (plan) => {
      const { seconds } = await step<Measures>("add", plan, conditions);
      await confirmStored(trial.jobs, plan, conditions);
      return trial.jobs / seconds;
    });
}

/** Runs `work` with the trial's folder and server, and leaves neither behind. */
export async function staged<T>(trial: Trial, work: (plan: Plan, defer: Defer) => Promise<T>): Promise<T> {
  const folder = mkdtempSync(join(tmpdir(), "jobq-bench-"));
  const cleanUps: (() => unknown)[] = [() => rmSync(folder, { recursive: true, force: true })];
  try {
    const server: TestServer | undefined = trial.server && (await SERVERS[trial.server]());
    if (server) cleanUps.unshift(server.stop);
    return await work({ ...trial, folder, connection: server?.connection }, (cleanUp) => cleanUps.unshift(cleanUp));
  } finally {
    for (const cleanUp of cleanUps) await cleanUp();
  }
}

export async function step<Result>(
  name: "fill" | "add" | "drain" | "count",
  plan: Plan,
  { signal, nodeFlags = [] }: Conditions,
): Promise<Result> {
  const args = [...nodeFlags, join(__dirname, "contenders/step.js"), name, JSON.stringify(plan)];
  const options = { env: bareEnvironment(plan.folder), signal, timeout: LONGEST_STEP_MS };
  const { stdout } = await promisify(execFile)(process.execPath, args, options);
  // A process with nothing left to wait for exits with 0, even in the middle of its work.
  if (stdout === "") throw new Error(`${plan.contender} stopped part way through its ${name}`);
  return JSON.parse(stdout);
}

export async function confirmStored(expected: number, plan: Plan, { signal }: Conditions): Promise<void> {
  confirm(plan, "jobs stored", await step<number>("count", plan, { signal }), expected);
}

/** Leaves out NODE_OPTIONS, NODE_EXTRA_CA_CERTS, and the user's own queue and relay. */
export function bareEnvironment(folder: string): NodeJS.ProcessEnv {
  return { PATH: process.env.PATH, HOME: folder };
}

function confirm({ contender }: Plan, what: string, found: number, expected: number): void {
  if (found !== expected) throw new Error(`${contender} ended with ${found} ${what}, where ${expected} were expected`);
}

/** Otherwise the query plans would depend on whether autovacuum happened to come by. */
async function analyze(url: string): Promise<void> {
  const client = new pg.Client(url);
  await client.connect();
  await client.query("ANALYZE").finally(() => client.end());
}
