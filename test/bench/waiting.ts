// How long one mail takes to reach the relay, and how fast Postfix drains a backlog.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { setTimeout as pause } from "node:timers/promises";
import { startPostfix } from "../support/servers/postfix.js";
import { until } from "../support/wait.js";
import { homeOf } from "./contenders/home.js";
import { SENDER } from "./contenders/payloads.js";
import type { Side } from "./contests.js";
import { median } from "./report.js";
import { type Sink, startSink } from "./sink.js";
import { COMMAND } from "./stock.js";
import { bareEnvironment, type Conditions, type Plan, REHEARSED_JOBS, staged, step } from "./trial.js";

/** A round's figure is the median of this many mails. */
const MAILS = 11;
/** Long enough for the sender to have gone back to sleep. */
const PAUSE_MS = 150;
const RECIPIENT = "reset@example.com";
const LONGEST_DRAIN_MS = 300_000;

/** Hands over a mail with this subject, and resolves to the time from which its wait counts. */
type Submit = (subject: string) => Promise<number>;

/** From the id that `jobq add` prints to the relay having the mail, in milliseconds. */
export const watchedWait: Side = (conditions) =>
  staged({ contender: "jobq", jobs: 0 }, async (plan, defer) => {
    const sink = await startSink(plan.folder, 0);
    defer(sink.stop);
    return whileWatched({ ...plan, smtpPort: sink.port }, conditions, (submit) => medianWait(sink, submit));
  });

/** How many round trips longer that wait is while a mailing drains. */
export function extraRoundTrips(jobs: number, delay: number): Side {
  return (conditions) =>
    staged({ contender: "jobq", jobs, mail: { delay, bulk: true } }, async (plan, defer) => {
      const sink = await startSink(plan.folder, delay);
      defer(sink.stop);
      plan.smtpPort = sink.port;
      return whileWatched(plan, conditions, async (submit) => {
        const alone = await medianWait(sink, submit);
        await step("fill", plan, { signal: conditions.signal });
        await until(async () => (await sink.received()) > MAILS + jobs / 100);
        const beside = await medianWait(sink, submit);
        if ((await sink.received()) >= jobs) throw new Error("the mailing ended too soon to be in the way");
        return (beside - alone) / delay;
      });
    });
}

/** From the start of Postfix's `sendmail` to the relay having the mail, in milliseconds. */
export const postfixWait: Side = () =>
  staged({ contender: "pool", jobs: 0 }, async ({ folder }, defer) => {
    const sink = await startSink(folder, 0);
    defer(sink.stop);
    const postfix = await startPostfix(sink.port);
    defer(postfix.stop);
    const [program, ...flags] = postfix.sendmail;
    return medianWait(sink, async (subject) => {
      const startedAt = performance.now();
      const child = spawn(program, [...flags, "-f", SENDER, RECIPIENT], { stdio: ["pipe", "ignore", "inherit"] });
      child.stdin.end(`Subject: ${subject}\n\nHello\n`);
      if ((await once(child, "exit"))[0] !== 0) throw new Error("sendmail failed");
      return startedAt;
    });
  });

/** Mails a second, from Postfix's first connection to the relay until the last mail is there. */
export function postfixRate(jobs: number, delay: number): Side {
  return ({ signal }) =>
    staged({ contender: "pool", jobs, concurrency: 8, mail: {} }, async (plan, defer) => {
      const sink = await startSink(plan.folder, delay);
      defer(sink.stop);
      const postfix = await startPostfix(sink.port, { paused: true });
      defer(postfix.stop);
      await step("drain", { ...plan, smtpPort: postfix.port }, { signal });
      await postfix.resume();
      const mails = jobs + REHEARSED_JOBS;
      await until(() => signal.aborted || sink.traffic.mails >= mails, LONGEST_DRAIN_MS);
      signal.throwIfAborted();
      return (1000 * mails) / (sink.traffic.lastMailAt - sink.traffic.firstConnectionAt);
    });
}

async function whileWatched<T>(plan: Plan, { nodeFlags = [] }: Conditions, work: (submit: Submit) => Promise<T>) {
  const jobq = [COMMAND, "--home", homeOf({ ...plan, queue: "measured" })];
  const env = bareEnvironment(plan.folder);
  const worker = spawn(process.execPath, [...nodeFlags, ...jobq, "run", "--watch"], { env, stdio: "ignore" });
  const exited = once(worker, "exit");
  try {
    return await work(async (subject) => {
      const args = [...jobq, "add", "--task", "Send Email", "--to", RECIPIENT, "--subject", subject, "--text", "Hello"];
      const child = spawn(process.execPath, args, { env, stdio: ["ignore", "pipe", "inherit"] });
      const printed = once(child.stdout, "data").then(() => performance.now());
      if ((await once(child, "exit"))[0] !== 0) throw new Error("jobq add failed");
      return printed;
    });
  } finally {
    worker.kill();
    await exited;
  }
}

/** The first mail is left out: it shows that the sender is up. */
async function medianWait({ traffic }: Sink, submit: Submit): Promise<number> {
  const waits: number[] = [];
  while (waits.length <= MAILS) {
    const subject = randomUUID();
    const arrival = traffic.expect(subject);
    const from = await submit(subject);
    waits.push((await until(() => arrival.at)) - from);
    await pause(PAUSE_MS);
  }
  return median(waits.slice(1));
}
