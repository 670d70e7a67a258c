// Whole commands, timed from outside: from the spawn to the exit.
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { freePort } from "../support/ports.js";
import { homeOf } from "./contenders/home.js";
import { payloads } from "./contenders/payloads.js";
import type { Side } from "./contests.js";
import { median } from "./report.js";
import { COMMAND } from "./stock.js";
import { bareEnvironment, type Conditions, confirmStored, type Plan, staged, step } from "./trial.js";

/** One run is too short to time well, so a round's figure is the median of this many. */
const RUNS = 11;

export const emptyScript: Side = (conditions) =>
  staged({ contender: "jobq", jobs: 0 }, async (plan) => {
    const script = join(plan.folder, "empty.js");
    writeFileSync(script, "");
    return medianTime([script], plan, conditions);
  });

export function addCommand(waiting: number): Side {
  return (conditions) =>
    staged({ contender: "jobq", jobs: waiting }, async (plan) => {
      const jobq = [COMMAND, "--home", await settledHome(plan)];
      await step("fill", plan, { signal: conditions.signal });
      const { email, subject, message, text } = payloads(1)[0];
      const mail = ["--to", email, "--subject", subject, "--message", message, "--text", String(text)];
      // An empty queue is emptied again each time, and `remove` fails if the job is not there.
      const remove = waiting === 0 ? (id: string) => node([...jobq, "remove", id], plan) : undefined;
      const time = medianTime([...jobq, "add", "--task", "Send Email", ...mail], plan, conditions, remove);
      await confirmStored(remove ? 0 : waiting + RUNS, plan, conditions);
      return time;
    });
}

export const sendmailCommand: Side = (conditions) =>
  staged({ contender: "jobq", jobs: 0 }, async (plan) => {
    const jobq = [COMMAND, "--home", await settledHome(plan)];
    await step("fill", plan, { signal: conditions.signal });
    const { email, subject, message } = payloads(1)[0];
    const input = `To: ${email}\nSubject: ${subject}\nContent-Type: text/html\n\n${message}\n`;
    // The queue is emptied again each time, and `remove` fails if the job is not there.
    const remove = () => node([...jobq, "remove", JSON.parse(node([...jobq, "list", "--json"], plan))[0].id], plan);
    return medianTime([...jobq, "sendmail", "-t", "-i"], plan, conditions, remove, input);
  });

export function idleRun(finished: number): Side {
  return (conditions) =>
    staged({ contender: "jobq", jobs: finished, concurrency: 256 }, async (plan) => {
      const home = await settledHome(plan);
      for (const name of ["fill", "drain"] as const) await step(name, plan, { signal: conditions.signal });
      return medianTime([COMMAND, "--home", home, "run"], plan, conditions);
    });
}

/** An idle run in a home with schedules and notices, of which none is due. */
export const idleRunWithSchedules: Side = (conditions) =>
  staged({ contender: "jobq", jobs: 0 }, async (plan) => {
    const home = await settledHome(plan);
    const path = join(home, "config.json");
    const task = "Generate Report";
    const schedule = { cron: "0 2 29 2 *", timezone: "Europe/Berlin", task, then: [task] };
    const schedules = Object.fromEntries([1, 2, 3, 4, 5].map((number) => [`report-${number}`, schedule]));
    const config = { ...JSON.parse(readFileSync(path, "utf8")), schedules, notify: { to: "ops@example.com" } };
    writeFileSync(path, JSON.stringify(config));
    const jobq = [COMMAND, "--home", home];
    // The first run works out the next times, and fails if a schedule is wrong.
    node([...jobq, "run"], plan);
    return medianTime([...jobq, "run"], plan, conditions);
  });

/** A home with both settings files, as one in use has. No mail is due in it when a run starts. */
async function settledHome({ folder, connection }: Plan): Promise<string> {
  return homeOf({ folder, connection, queue: "measured", smtpPort: await freePort() });
}

function medianTime(
  args: string[],
  plan: Plan,
  { nodeFlags = [] }: Conditions,
  after?: (output: string) => void,
  input?: string,
): number {
  const times = Array.from({ length: RUNS }, () => {
    const start = performance.now();
    const output = node([...nodeFlags, ...args], plan, input);
    const time = performance.now() - start;
    after?.(output.trim());
    return time;
  });
  return median(times);
}

function node(args: string[], { folder }: Plan, input?: string): string {
  return execFileSync(process.execPath, args, { input, env: bareEnvironment(folder), encoding: "utf8", stdio: "pipe" });
}
