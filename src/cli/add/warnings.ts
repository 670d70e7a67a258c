import { type JobRecord, splitTaskName } from "../../model/job.js";
import type { Connection } from "../../queue/wiring/connection.js";
import { ownQueuesOf } from "../../queue/wiring/queues.js";
import { age, SECOND } from "../../util/duration.js";
import { complain } from "../output/streams.js";
import type { AddFlags } from "./flags.js";

/** A script may give the present time, which is a little past once jobq has started. */
const JUST_NOW = 10 * SECOND;
const MOST_WARNINGS = 5;

/** The flags of `add` and `edit` that are valid, and yet probably not what was meant. */
export function warnAboutFlags({ at, account }: Pick<AddFlags, "at" | "account">, { tasks }: Connection): void {
  if (at instanceof Date && at.getTime() < Date.now() - JUST_NOW)
    complain(`warning: --at is in the past, by ${age(at.getTime())}`, "The job is due now.");
  const missing = account === undefined ? undefined : tasks.accounts.whyMissing(account.toLowerCase());
  if (missing) complain(`warning: ${missing.message}`, `A run holds the mail. ${missing.advice}`);
}

/** New jobs that a run would not find, or would not know how to do. */
export function warnAboutJobs(jobs: readonly JobRecord[], flags: AddFlags, connection: Connection): void {
  const { tasks, config, capabilities } = connection;
  if (capabilities.discardsJobs)
    complain(`the connection "${config.name}" discards every job: nothing is stored or run`);
  if (!capabilities.storesJobs) return;
  const names = new Set(
    jobs
      .filter((job) => job.failedAt === undefined)
      .flatMap((job) => [job.taskName, ...(job.chain?.next ?? [])])
      .map((name) => splitTaskName(name).task),
  );
  for (const name of [...names].filter((name) => !tasks.find(name)).slice(0, MOST_WARNINGS)) {
    complain(`warning: ${tasks.whyUnknown(name)}`, "A run that does not know the task keeps its jobs as failed.");
  }
  const expected = flags.queue === undefined ? ownQueuesOf(connection) : undefined;
  const elsewhere = expected
    ? [...new Set(jobs.map(({ queue }) => queue))].filter((queue) => !expected.includes(queue))
    : [];
  if (elsewhere.length > 0) {
    complain(
      "warning: some jobs are not in this connection's queue",
      `Commands see them only with --queue ${elsewhere.join(",")}`,
    );
  }
}
