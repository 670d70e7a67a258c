import { UnsupportedError } from "../../model/errors.js";
import type { JobQueue } from "../../queue/job-queue.js";
import { type Pause, pausedQueue } from "../../queue/status/conditions.js";
import { printable } from "../../util/text.js";
import { isoTime } from "../../util/time.js";
import { queueSubjects } from "../../worker/shared-state.js";
import { explainPause } from "../output/conditions.js";
import { complain, print, printJson } from "../output/streams.js";

export interface PauseFlags {
  queue?: string;
  json?: boolean;
}

export async function changePauses(queue: JobQueue, verb: "pause" | "resume", flags: PauseFlags): Promise<void> {
  const { name, driver } = queue.connection.config;
  if (driver === "sync" || driver === "null")
    throw new UnsupportedError(`the connection "${name}" stores no jobs, so there is nothing to ${verb}`);
  const before = (await queue.conditions({ queue: flags.queue })).pauses;
  await queue[verb]({ queue: flags.queue });
  const after = (await queue.conditions({ queue: flags.queue })).pauses;
  if (flags.json) return printJson({ pauses: after.map(pauseJson) });
  if (verb === "pause") return reportPaused(queue, flags);

  const lifted = before.filter((pause) => !after.some((other) => other.queue === pause.queue));
  if (lifted.length > 0) print(printable(`Resumed ${lifted.map(pausedQueue).join(" and ")}`));
  else if (after.length === 0) print("Nothing was paused");
  for (const pause of after) explainPause(pause);
}

export function pauseJson({ queue, since, move }: Pause): object {
  return { queue, since: isoTime(since), move };
}

async function reportPaused(queue: JobQueue, flags: PauseFlags): Promise<void> {
  const names = queueSubjects((await queue.connection.scope(flags.queue)).queues);
  const paused = names.map((name) => pausedQueue({ queue: name })).join(" and ");
  print(printable(`Paused ${paused}. Jobs in flight will finish, and adding still works.`));
  if (flags.queue === undefined) return;
  const counts = await queue.counts({ queue: flags.queue });
  // A mistyped name would leave the real queue running.
  for (const name of names.filter((name) => !counts.some((count) => count.queue === name)))
    complain(`warning: the queue "${name}" holds no jobs`, "jobq status shows the queues that do.");
}
