// What a run costs a server while the relay is down and a mailing waits.
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Redis } from "ioredis";
import pg from "pg";
import { freePort } from "../support/ports.js";
import type { Contest, Side } from "./contests.js";
import { COMMAND } from "./stock.js";
import { bareEnvironment, staged } from "./trial.js";

type Server = "postgres" | "durable redis";
type Connection = Record<string, unknown>;

/** `jobs` has a text for each waiting job, which changes when the job is rewritten. `logged` counts bytes of the log. */
interface Snapshot {
  jobs: string[];
  logged: number;
}

const UNAVAILABLE = 69;

export function outage(size: (jobs: number) => number): Contest[] {
  const mails = size(20_000);
  const on = (name: string, server: Server, program: string, label: string, log: string): Contest[] => {
    const work = `A second run on ${label}, relay down, ${mails.toLocaleString("en")} mails`;
    const row = { peers: [], untimed: true, needs: [program] };
    const changed = secondRun(server, mails, (before, after) => {
      const kept = new Set(after.jobs);
      return before.jobs.filter((job) => !kept.has(job)).length;
    });
    const logged = secondRun(server, mails, (before, after) => (after.logged - before.logged) / 1000);
    return [
      {
        ...row,
        name: `outage-${name}-jobs`,
        work: `Changed. ${work}`,
        unit: "jobs",
        jobq: changed,
        target: { atMost: 100 },
      },
      { ...row, name: `outage-${name}-log`, work: `${log}. ${work}`, unit: "KB", jobq: logged },
    ];
  };
  return [
    ...on("postgres", "postgres", "postgres", "PostgreSQL", "WAL"),
    ...on("redis", "durable redis", "redis-server", "Redis", "Append-only file"),
  ];
}

function secondRun(server: Server, mails: number, figure: (before: Snapshot, after: Snapshot) => number): Side {
  return ({ signal, nodeFlags = [] }) =>
    staged({ contender: "jobq", jobs: mails, server }, async ({ folder, connection = {} }) => {
      const relay = { SMTP_HOST: "127.0.0.1", SMTP_PORT: String(await freePort()), SMTP_FROM: "app@example.com" };
      const options = { env: { ...bareEnvironment(folder), ...relay, JOBQ_HOME: folder }, signal, maxBuffer: 1e8 };
      const jobq = (exitCode: number, ...args: string[]): Promise<void> =>
        new Promise((resolve, reject) => {
          execFile(process.execPath, [...nodeFlags, COMMAND, ...args], options, (error, _, stderr) =>
            (error?.code ?? 0) === exitCode ? resolve() : reject(new Error(`jobq ${args[0]} ended wrongly: ${stderr}`)),
          );
        });
      const batch = Array.from({ length: mails }, (_, number) => ({
        taskName: "Send Email",
        taskData: { email: `user${number}@example.com`, subject: "Hello", text: "word ".repeat(200) },
      }));
      const config = { default: "own", connections: { own: connection } };
      writeFileSync(join(folder, "config.json"), JSON.stringify(config), { mode: 0o600 });
      writeFileSync(join(folder, "batch.json"), JSON.stringify(batch));
      await jobq(0, "add", "--batch", join(folder, "batch.json"));
      await jobq(UNAVAILABLE, "run");
      const read = server === "postgres" ? readPostgres : readRedis;
      const before = await read(connection, true);
      await jobq(UNAVAILABLE, "run");
      const after = await read(connection, false);
      if (after.jobs.length !== mails) throw new Error(`${after.jobs.length} of ${mails} mails are still waiting`);
      return figure(before, after);
    });
}

async function readPostgres({ url }: Connection, isFirst: boolean): Promise<Snapshot> {
  const client = new pg.Client(String(url));
  await client.connect();
  try {
    // Otherwise autovacuum's work on the new rows could be counted against the run.
    if (isFirst) await client.query("VACUUM ANALYZE");
    const jobs = await client.query("SELECT id || ' ' || xmin::text AS version FROM jobs");
    const wal = await client.query("SELECT pg_current_wal_insert_lsn() - '0/0' AS bytes");
    return { jobs: jobs.rows.map(({ version }) => version), logged: Number(wal.rows[0].bytes) };
  } finally {
    await client.end();
  }
}

/** A member's index is part of its text, so a job that has only moved counts as changed. */
async function readRedis({ url }: Connection): Promise<Snapshot> {
  const client = new Redis(String(url));
  try {
    const members = [
      ...(await client.lrange("queues:default", 0, -1)),
      ...(await client.zrange("queues:default:delayed", 0, -1)),
    ];
    const logged = Number(/aof_current_size:(\d+)/.exec(await client.info("persistence"))?.[1]);
    return { jobs: members.map((member, index) => `${index} ${member}`), logged };
  } finally {
    client.disconnect();
  }
}
