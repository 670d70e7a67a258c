// Many commands started at once, timed from the first spawn to the last exit.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import type { Side } from "./contests.js";
import { startSink } from "./sink.js";
import { COMMAND, environmentOf, jobq, MAIL_FLAGS, type Stock, sharedHome } from "./stock.js";
import { bareEnvironment, confirmStored, staged } from "./trial.js";

const LONGEST_DRAIN_MS = 120_000;

export function burst(stock: Stock, adds: number): Side {
  return (conditions) =>
    staged({ contender: "jobq", jobs: 0 }, async ({ folder }, defer) => {
      const stocked = await sharedHome(stock, conditions);
      const sink = await startSink(folder);
      defer(sink.stop);
      const home = { ...stocked, plan: { ...stocked.plan, smtpPort: sink.port } };
      const add = () => jobq(home, ["add", ...MAIL_FLAGS], conditions);
      const worker = spawn(process.execPath, [COMMAND, "run", "--watch"], {
        env: environmentOf(home),
        stdio: "ignore",
      });
      const exited = once(worker, "exit");
      const untilSent = async (mails: number): Promise<void> => {
        for (const deadline = Date.now() + LONGEST_DRAIN_MS; (await sink.received()) < mails; await sleep(50)) {
          conditions.signal.throwIfAborted();
          if (worker.exitCode !== null || worker.signalCode !== null)
            throw new Error("the worker did not outlive the burst");
          if (Date.now() > deadline) throw new Error("the worker did not send every mail of the burst");
        }
      };
      let time: number;
      try {
        // The first mail shows that the worker is up.
        await add();
        await untilSent(1);
        time = await timeAtOnce(adds, add);
        await untilSent(1 + adds);
      } finally {
        worker.kill();
        await exited;
      }
      if (worker.exitCode !== 0) throw new Error(`the worker ended with ${worker.exitCode ?? worker.signalCode}`);
      await confirmStored(home.plan.jobs, home.plan, conditions);
      return time;
    });
}

export function emptyBurst(scripts: number): Side {
  return ({ signal }) =>
    staged({ contender: "jobq", jobs: 0 }, ({ folder }) => {
      const script = join(folder, "empty.js");
      writeFileSync(script, "");
      return timeAtOnce(scripts, () =>
        promisify(execFile)(process.execPath, [script], { env: bareEnvironment(folder), signal }),
      );
    });
}

async function timeAtOnce(count: number, command: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  const results = await Promise.allSettled(Array.from({ length: count }, command));
  const time = performance.now() - start;
  const failed = results.filter((result) => result.status === "rejected");
  if (failed.length > 0) throw new Error(`${failed.length} of ${count} commands failed: ${failed[0]?.reason.stderr}`);
  return time;
}
