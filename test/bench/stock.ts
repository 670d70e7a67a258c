// Homes whose file queue is already large. Nothing here knows of the store's side files.
import { execFile } from "node:child_process";
import { closeSync, mkdtempSync, openSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { homeOf } from "./contenders/home.js";
import { payloads } from "./contenders/payloads.js";
import { bareEnvironment, type Conditions, type Plan } from "./trial.js";

export const COMMAND = join(__dirname, "../../bin/jobq.js");
const { email, subject, message, text } = payloads(1)[0];
export const MAIL_FLAGS = [
  "--task",
  "Send Email",
  "--to",
  email,
  "--subject",
  subject,
  "--message",
  message,
  "--text",
  String(text),
];
/** Room under the store's limit for the jobs that a row adds. */
const HEADROOM = 0.99;

/** Delayed mails: so many, or as many as fill `megabytes`. */
export interface Stock {
  jobs?: number;
  megabytes?: number;
  /** Keeps a shared home apart from those of other rows, whose finished jobs would be in its history. */
  group?: string;
}

export interface StockedHome {
  plan: Plan;
  home: string;
  /** The job that stands last in jobs.json. */
  lastId: string;
}

const shared = new Map<string, Promise<StockedHome>>();

/** Built once, and deleted when the benchmark ends. Whoever adds jobs to it sends or removes them again. */
export function sharedHome(stock: Stock, conditions: Conditions): Promise<StockedHome> {
  const name = JSON.stringify(stock);
  const home = shared.get(name) ?? stockHome(stock, lastingFolder(), conditions);
  shared.set(name, home);
  return home;
}

export async function stockHome(stock: Stock, folder: string, { signal }: Conditions): Promise<StockedHome> {
  // No mail is due until a row adds one, and that row names its own relay.
  const home = homeOf({ folder, queue: "measured", connection: undefined, smtpPort: undefined });
  const jobs = writeJobs(join(home, "jobs.json"), stock);
  const stocked: StockedHome = { plan: { contender: "jobq", jobs, folder }, home, lastId: idOf(jobs - 1) };
  const id = await jobq(stocked, ["add", ...MAIL_FLAGS, "--key", "warming"], { signal });
  await jobq(stocked, ["remove", id], { signal });
  await jobq(stocked, ["run"], { signal });
  return stocked;
}

export function environmentOf({ plan, home }: StockedHome): NodeJS.ProcessEnv {
  const relay = { SMTP_HOST: "127.0.0.1", SMTP_PORT: String(plan.smtpPort), SMTP_FROM: "shop@example.com" };
  return { ...bareEnvironment(plan.folder), JOBQ_HOME: home, ...(plan.smtpPort && relay) };
}

/** Gives the command's output, and rejects unless it exits 0. */
export async function jobq(home: StockedHome, args: string[], { signal, nodeFlags = [] }: Conditions): Promise<string> {
  const options = { env: environmentOf(home), signal, maxBuffer: Number.POSITIVE_INFINITY };
  return (await promisify(execFile)(process.execPath, [...nodeFlags, COMMAND, ...args], options)).stdout.trim();
}

function writeJobs(
  path: string,
  { jobs = Number.POSITIVE_INFINITY, megabytes = Number.POSITIVE_INFINITY }: Stock,
): number {
  const taskData = JSON.stringify(payloads(1)[0]);
  const [createdAt, availableAt] = [0, 30].map((days) => new Date(Date.now() + days * 86_400_000).toISOString());
  // Laid out as jobq writes it, so that a rewrite does not take the file past the limit.
  const entryOf = (job: number): string => {
    const fields = {
      id: idOf(job),
      taskName: "Send Email",
      taskData: "DATA",
      queue: "default",
      attempts: 0,
      createdAt,
      availableAt,
    };
    return JSON.stringify(fields, null, 2).replace(/^/gm, "  ").replace('"DATA"', taskData);
  };
  const count = Math.min(jobs, Math.floor((megabytes * 2 ** 20 * HEADROOM) / (entryOf(0).length + 2)));
  const file = openSync(path, "w", 0o600);
  writeFileSync(file, "[");
  for (let job = 0; job < count; job++) writeFileSync(file, `${job === 0 ? "" : ","}\n${entryOf(job)}`);
  writeFileSync(file, "\n]\n");
  closeSync(file);
  return count;
}

function idOf(job: number): string {
  return `job_${job.toString(16).padStart(14, "0")}.00000000`;
}

function lastingFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "jobq-bench-"));
  process
    .setMaxListeners(process.getMaxListeners() + 1)
    .on("exit", () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
