// The memory that a mailing with attachments takes on the file store.
import { randomBytes } from "node:crypto";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Side } from "./contests.js";
import { peakMemoryOf } from "./large-queue.js";
import { startSink } from "./sink.js";
import { stockHome } from "./stock.js";
import { staged } from "./trial.js";

/** The larger of the peaks of `add` and `run`, in MB, where each row has a file of its own. */
export function mailingMemory(rows: number, fileBytes: number): Side {
  return (conditions) =>
    staged({ contender: "jobq", jobs: 0 }, async ({ folder }, defer) => {
      const home = await stockHome({ jobs: 0 }, folder, conditions);
      const sink = await startSink(folder);
      defer(sink.stop);
      home.plan.smtpPort = sink.port;
      for (let row = 0; row < rows; row++) writeFileSync(join(folder, `${row}.pdf`), randomBytes(fileBytes));
      const lines = Array.from({ length: rows }, (_, row) => `user${row}@example.com,${row}`);
      writeFileSync(join(folder, "members.csv"), ["email,number", ...lines].join("\n"));
      const merge = ["add", "--csv", join(folder, "members.csv"), "--subject", "Hi", "--text", "Hi"];
      const adding = await peakMemoryOf(home, [...merge, "--attach", join(folder, "{{number}}.pdf")], conditions);
      const sending = await peakMemoryOf(home, ["run"], conditions);
      if ((await sink.received()) !== rows) throw new Error("not every mail reached the relay");
      if (readdirSync(join(home.home, "jobs.json.attachments")).length > 0)
        throw new Error("an attachment outlived its jobs");
      return Math.max(adding, sending) / 1e6;
    });
}
