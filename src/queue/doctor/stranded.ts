import { type ChosenQueue, suggest } from "../../config/chosen-queue.js";
import { skimJobs } from "../../drivers/capabilities.js";
import { plural } from "../../util/text.js";
import type { Status } from "../status/status.js";
import { describeStranded, flagFor } from "../status/stranded.js";
import type { Connection } from "../wiring/connection.js";
import type { Finding } from "./finding.js";

const check = "jobs";

/** Names the jobs that lie in a queue which no run takes, or in a broker's ledger. */
export async function checkStranded(
  connection: Connection,
  { stranded }: Status,
  chosen: ChosenQueue,
): Promise<Finding[]> {
  const findings = stranded.map(
    (count): Finding => ({
      check,
      // A queue that has been run before may just be run seldom.
      state: count.lastRunAt === undefined ? "failed" : "warning",
      detail: describeStranded(count),
      cure: `Run them, and from cron too if more will come: ${suggest(`run ${flagFor([count], connection)}`, chosen)}`,
    }),
  );
  if (connection.capabilities.listsWaitingJobs) return findings;
  const { driver, queues } = await connection.scope();
  const unsent = new Map<string, number>();
  const everywhere = [...(queues ?? []), ...stranded.map(({ queue }) => queue)];
  for await (const { job } of skimJobs(driver, { queues: everywhere, states: ["pending"] }))
    unsent.set(job.queue, (unsent.get(job.queue) ?? 0) + 1);
  for (const [queue, jobs] of unsent) {
    const detail = `the ledger holds ${plural(jobs, "job")} for the queue "${queue}" that the broker does not have`;
    findings.push({ check, state: "warning", detail, cure: `To send them on: ${suggest("run", chosen)}` });
  }
  return findings;
}
