// What single commands cost on a file queue that is already large.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Side } from "./contests.js";
import { median } from "./report.js";
import { startSink } from "./sink.js";
import { jobq, MAIL_FLAGS, type Stock, type StockedHome, sharedHome, stockHome } from "./stock.js";
import { type Conditions, confirmStored, staged } from "./trial.js";

const RUNS = 5;
const CAP_MEGABYTES = 512;
/** What Node allows its heap in a container of that size. */
const HEAP_MEGABYTES = CAP_MEGABYTES / 2;

/** In `args`, ID stands for a stored job and KEY for a new key. `add` is given a mail. */
export function commandTime(stock: Stock, args: string[]): Side {
  return async (conditions) => {
    const home = await sharedHome(stock, conditions);
    const adds = args[0] === "add";
    const times: number[] = [];
    const outputs: string[] = [];
    while (times.length < RUNS) {
      const words = args.map((word) => ({ ID: home.lastId, KEY: randomUUID() })[word] ?? word);
      const start = performance.now();
      outputs.push(await jobq(home, adds ? [...words, ...MAIL_FLAGS] : words, conditions));
      times.push(performance.now() - start);
    }
    // `remove` fails if a job is not there.
    if (adds) await jobq(home, ["remove", ...outputs], { signal: conditions.signal });
    return median(times);
  };
}

/** How many commands fail under the cap, or take more memory than it. Each of those is named on stderr. */
export function failuresUnderCap(stock: Stock): Side {
  return ({ signal, nodeFlags = [] }) =>
    staged({ contender: "jobq", jobs: 0 }, async ({ folder }, defer) => {
      const home = await stockHome(stock, folder, { signal });
      const sink = await startSink(folder);
      defer(sink.stop);
      home.plan.smtpPort = sink.port;
      const capped = { signal, nodeFlags: [...nodeFlags, `--max-old-space-size=${HEAP_MEGABYTES}`] };
      const copy = join(folder, "copy.json");
      const commands = [
        ...[["add", ...MAIL_FLAGS], ["add", "--key", "new", ...MAIL_FLAGS], ["run"], ["status"], ["status", "--check"]],
        ...[["list"], ["list", "--json"], ["show", home.lastId], ["history"], ["pause"], ["resume"]],
        ...[
          ["retry", home.lastId],
          ["remove", home.lastId],
          ["add", "--batch", join(home.home, "jobs.json"), "--file", copy],
          ["remove", "--all", "--file", copy],
        ],
      ];
      let failures = 0;
      for (const args of commands) {
        const problem = await peakMemoryOf(home, args, capped).then(
          (peakBytes) => peakBytes > CAP_MEGABYTES * 2 ** 20 && `took ${Math.round(peakBytes / 2 ** 20)} MB`,
          (error) => `ended with ${error.signal ?? error.code}`,
        );
        signal.throwIfAborted();
        if (!problem) continue;
        console.error(`jobq ${args.slice(0, 2).join(" ")} ${problem}`);
        failures++;
      }
      if (failures === 0) await confirmStored(home.plan.jobs - 1, home.plan, { signal });
      return failures;
    });
}

/** Runs the command, and gives its peak memory in bytes. */
export async function peakMemoryOf(
  home: StockedHome,
  args: string[],
  { signal, nodeFlags = [] }: Conditions,
): Promise<number> {
  await jobq(home, args, {
    signal,
    nodeFlags: [...nodeFlags, "--require", join(__dirname, "contenders/report-memory.js")],
  });
  return Number(readFileSync(join(home.plan.folder, "peak-memory"), "utf8"));
}
