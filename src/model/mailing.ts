import type { MailingCount } from "./driver.js";
import type { JobState } from "./job.js";

/** Adds one stored job to the counts, which are by mailing. */
export function countInMailing(
  counts: Map<string, MailingCount>,
  mailing: string,
  state: JobState,
  createdAt: number,
): void {
  let count = counts.get(mailing);
  if (count === undefined) {
    count = { mailing, createdAt, pending: 0, delayed: 0, running: 0, failed: 0 };
    counts.set(mailing, count);
  }
  count[state]++;
  count.createdAt = Math.min(count.createdAt, createdAt);
}
