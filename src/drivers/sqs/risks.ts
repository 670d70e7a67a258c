// The attributes by which an SQS queue gives up a job that has not run.
import type { Risk } from "../../model/inspection.js";
import { DAY, formatDuration, SECOND } from "../../util/duration.js";

const LONGEST_RETENTION = 14 * DAY;
/** With fewer, a killed worker or move can be enough to send a job to the dead-letter queue. */
const FEWEST_RECEIVES = 3;

/** `retention` and `redrive` are the queue's MessageRetentionPeriod and RedrivePolicy, or empty. */
export function risksOf(queue: string, retention: string, redrive: string): Risk[] {
  const risks: Risk[] = [];
  const kept = Number(retention) * SECOND;
  if (kept > 0 && kept < LONGEST_RETENTION) {
    risks.push({
      state: "warning",
      detail: `SQS deletes a job that has waited ${formatDuration(kept)} in "${queue}", which is that queue's retention period`,
      cure: `Raise it to 14 days: aws sqs set-queue-attributes --queue-url URL --attributes MessageRetentionPeriod=${LONGEST_RETENTION / SECOND}`,
    });
  }
  const receives = Number(redrive && JSON.parse(redrive).maxReceiveCount);
  if (receives > 0 && receives < FEWEST_RECEIVES) {
    risks.push({
      state: "warning",
      detail: `"${queue}" has a maxReceiveCount of ${receives}, so a killed worker's job can end in the dead-letter queue`,
      cure: `Raise maxReceiveCount in the queue's RedrivePolicy to ${FEWEST_RECEIVES} or more.`,
    });
  }
  return risks;
}
