// The memory that a mailing with attachments takes on the file store.
import { randomBytes } from "node:crypto";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Contest, Side } from "./contests.js";
import { usageOf } from "./large-queue.js";
import { startSink } from "./sink.js";
import { stockHome } from "./stock.js";
import { staged } from "./trial.js";

export function mailing(size: (jobs: number) => number): Contest[] {
  const rows = size(5000);
  const row = (name: string, what: string, jobq: Side): Contest => ({
    name: `mailing-${name}`,
    work: `Peak memory. Queue and send ${rows.toLocaleString("en")} rows with ${what}`,
    unit: "MB",
    jobq,
    peers: [],
    untimed: true,
    needs: ["smtp-sink"],
    target: { atMost: 512 },
  });
  return [
    row("shared", "one shared 1 MB file", peakMemory(rows, 1, 2 ** 20)),
    row("own", "a 200 KB file each", peakMemory(rows, rows, 200 * 1024)),
  ];
}

/** The larger of the peaks of `add` and `run`. */
function peakMemory(rows: number, files: number, bytes: number): Side {
  return (conditions) =>
    staged({ contender: "jobq", jobs: 0 }, async ({ folder }, defer) => {
      const home = await stockHome({ jobs: 0 }, folder, conditions);
      const sink = await startSink(folder);
      defer(sink.stop);
      home.plan.smtpPort = sink.port;
      for (let file = 0; file < files; file++) writeFileSync(join(folder, `${file}.pdf`), randomBytes(bytes));
      const lines = Array.from({ length: rows }, (_, row) => `user${row}@example.com,${row}`);
      writeFileSync(join(folder, "members.csv"), ["email,number", ...lines].join("\n"));
      const merge = [
        "add",
        "--task",
        "Send Email",
        "--csv",
        join(folder, "members.csv"),
        "--subject",
        "Hi",
        "--text",
        "Hi",
      ];
      const attach = ["--attach", join(folder, files === 1 ? "0.pdf" : "{{number}}.pdf")];
      const usages = [await usageOf(home, [...merge, ...attach], conditions), await usageOf(home, ["run"], conditions)];
      if ((await sink.received()) !== rows) throw new Error("not every mail reached the relay");
      if (readdirSync(join(home.home, "jobs.json.attachments")).length > 0)
        throw new Error("an attachment outlived its jobs");
      return Math.max(...usages.map(({ peakBytes }) => peakBytes)) / 1e6;
    });
}
