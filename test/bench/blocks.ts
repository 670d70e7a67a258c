// What a long block list costs those who are not on it.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Side } from "./contests.js";
import { median } from "./report.js";
import { startSink } from "./sink.js";
import { jobq, type StockedHome, stockHome } from "./stock.js";
import { type Conditions, staged } from "./trial.js";

const RUNS = 11;

/** From `add --csv` until `run` has sent the last mail, in ms. */
export function mailingBesideBlocks(rows: number, blocked: number): Side {
  return (conditions) =>
    staged({ contender: "jobq", jobs: 0 }, async ({ folder }, defer) => {
      const home = await homeWithBlocks(blocked, folder, conditions);
      const sink = await startSink(folder);
      defer(sink.stop);
      home.plan.smtpPort = sink.port;
      const members = writeAddresses(folder, "member", rows);
      const started = performance.now();
      await jobq(home, ["add", "--csv", members, "--subject", "Hi", "--text", "Hi"], conditions);
      await jobq(home, ["run"], conditions);
      const time = performance.now() - started;
      if ((await sink.received()) !== rows) throw new Error("not every mail reached the relay");
      return time;
    });
}

export function commandBesideBlocks(args: string[], blocked: number): Side {
  return (conditions) =>
    staged({ contender: "jobq", jobs: 0 }, async ({ folder }) => {
      const home = await homeWithBlocks(blocked, folder, conditions);
      const times: number[] = [];
      while (times.length < RUNS) {
        const started = performance.now();
        await jobq(home, args, conditions);
        times.push(performance.now() - started);
      }
      return median(times);
    });
}

async function homeWithBlocks(blocked: number, folder: string, conditions: Conditions): Promise<StockedHome> {
  const home = await stockHome({ jobs: 0 }, folder, conditions);
  const said = await jobq(home, ["blocklist", "--import", writeAddresses(folder, "blocked", blocked)], conditions);
  if (said !== `Blocked ${blocked}`) throw new Error(`the import said: ${said}`);
  return home;
}

function writeAddresses(folder: string, name: string, count: number): string {
  const path = join(folder, `${name}.csv`);
  writeFileSync(path, ["email", ...Array.from({ length: count }, (_, row) => `${name}${row}@example.com`)].join("\n"));
  return path;
}
