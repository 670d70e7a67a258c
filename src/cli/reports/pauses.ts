import { UnsupportedError } from "../../model/errors.js";
import type { JobQueue } from "../../queue/job-queue.js";
import { type Pause, queueInWords } from "../../queue/status/conditions.js";
import { printable } from "../../util/text.js";
import { isoTime } from "../../util/time.js";
import { explainPause } from "../output/conditions.js";
import { complain, print, printJson } from "../output/streams.js";

export interface PauseFlags {
  queue?: string;
  json?: boolean;
}

export async function changePauses(queue: JobQueue, verb: "pause" | "resume", flags: PauseFlags): Promise<void> {
  const { name, storesJobs } = queue.info;
  if (!storesJobs)
    throw new UnsupportedError(`the connection "${name}" stores no jobs, so there is nothing to ${verb}`);
  const { queues, pauses } = await queue[verb]({ queue: flags.queue });
  if (flags.json) return printJson({ pauses: pauses.map(pauseJson) });
  const named = printable(queues.map(queueInWords).join(" and "));
  if (verb === "pause") {
    print(`Paused ${named}. Jobs in flight will finish, and adding still works.`);
    if (flags.queue !== undefined) await warnOfEmpty(queue, queues);
    return;
  }
  if (queues.length > 0) print(`Resumed ${named}`);
  else if (pauses.length === 0) print("Nothing was paused");
  for (const pause of pauses) explainPause(pause);
}

export function pauseJson({ queue, since, move }: Pause): object {
  return { queue, since: isoTime(since), move };
}

/** A mistyped name would leave the real queue running. */
async function warnOfEmpty(queue: JobQueue, names: readonly string[]): Promise<void> {
  const counts = await queue.counts({ queue: names });
  for (const name of names.filter((name) => !counts.some((count) => count.queue === name)))
    complain(`warning: the queue "${name}" holds no jobs`, "jobq status shows the queues that do.");
}
