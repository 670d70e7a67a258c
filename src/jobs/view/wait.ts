// The one answer to "why has this job not started?". It takes several reads, so it is worked out only when asked.

import { dueAt } from "../../model/job.js";
import { Listing } from "../../model/listing.js";
import type { HoldNote } from "../../state/holds.js";
import { type Pause, readConditions } from "../conditions/conditions.js";
import type { Connection } from "../connection/connection.js";
import type { InQueue } from "../find/find.js";
import { withForecast } from "./forecast.js";
import { pauseAdvice } from "./pause-advice.js";
import type { JobView } from "./view.js";

/** The first of these reasons that applies. Times are Unix milliseconds. */
export type JobWait =
  | { readonly reason: "pause"; readonly pauses: readonly (Pause & { readonly advice: string })[] }
  | { readonly reason: "hold"; readonly hold: HoldNote }
  | { readonly reason: "delay" | "backoff" | "rateLimit"; readonly until: number }
  /** At least `ahead` due jobs of the same task come first. */
  | { readonly reason: "backlog"; readonly ahead: number }
  | { readonly reason: "nextRun"; readonly lastRunAt: number | undefined };

/** Only this many of a task's due jobs are read, so that the answer is quick however long the queue is. */
const FRONT = 50;

/** Undefined if the job is running, has failed or has finished. */
export async function waitOf(connection: Connection, view: JobView, { queue }: InQueue): Promise<JobWait | undefined> {
  if (view.state !== "pending" && view.state !== "delayed") return undefined;
  const { job, state } = view;
  const { pauses, lastRunAt } = await readConditions({ driver: await connection.driver(), queues: [job.queue] });
  if (pauses.length > 0)
    return { reason: "pause", pauses: pauses.map((pause) => ({ ...pause, advice: pauseAdvice(pause, connection) })) };
  const [hold] = view.holds;
  if (hold) return { reason: "hold", hold };
  if (state === "delayed") return { reason: view.substate === "retrying" ? "backoff" : "delay", until: dueAt(job) };

  const front = { state, task: job.taskName, queue, limit: FRONT, skipAttachments: true };
  let ahead = 0;
  for await (const { job: other, rateLimitedUntil } of new Listing(() => withForecast(connection, front))) {
    if (other.id !== job.id) ahead++;
    else if (rateLimitedUntil === undefined) break;
    else return { reason: "rateLimit", until: rateLimitedUntil };
  }
  return ahead === FRONT ? { reason: "backlog", ahead } : { reason: "nextRun", lastRunAt };
}
