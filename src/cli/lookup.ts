import { UsageError } from "../model/errors.js";
import type { JobQueue } from "../queue/job-queue.js";
import { formatDuration } from "../util/duration.js";
import { probablyMeant } from "../util/nearest.js";
import { EXIT } from "./exit.js";
import { complain } from "./output/streams.js";

interface JobChoice {
  key?: string;
  queue?: string | readonly string[];
  /** Whether the command has a use for a finished job. */
  finished?: boolean;
}

/** The job that a command names by its id, the end of its id, or --key. Undefined, with the user told, if no job has the key. */
export async function chooseJob(
  jobs: JobQueue,
  id: string | undefined,
  { key, queue, finished }: JobChoice,
): Promise<string | undefined> {
  if (id !== undefined && key === undefined) return (await jobs.resolveIds([id], { queue, finished }))[0];
  if (id !== undefined || key === undefined)
    throw new UsageError("give either a job's id or --key", "Nothing was changed. jobq list shows the ids.");
  const found = await jobs.idForKey(key, { queue });
  if (found !== undefined) return found;
  complain(`no job has the key ${JSON.stringify(key)}`, "Nothing was changed.");
  process.exitCode = EXIT.failed;
  return undefined;
}

export function complainOfUnknownJob(queue: JobQueue, id: string, flags: { queue?: string }): void {
  const { keepHistory, coversEveryQueue } = queue.info;
  const elsewhere = coversEveryQueue || flags.queue ? "" : " For a job in another queue, give --queue.";
  complain(`there is no job ${id}`, `Finished jobs are remembered for ${formatDuration(keepHistory)}.${elsewhere}`);
  process.exitCode = EXIT.failed;
}

/** For a command that has found no job of the mailing. A mistyped name must not pass for a mailing that was stopped. */
export async function complainIfNoMailing(
  jobs: JobQueue,
  { mailing, queue }: { mailing?: string; queue?: string | readonly string[] },
): Promise<void> {
  if (mailing === undefined) return;
  const names = (await jobs.mailings({ queue })).map(({ name }) => name);
  if (names.includes(mailing)) return;
  const meant = probablyMeant(mailing, names);
  complain(
    `there is no mailing ${mailing}${meant === undefined ? "" : `; the nearest is ${meant}`}`,
    "jobq mailings lists them, for as long as their jobs or their history are kept.",
  );
  process.exitCode = EXIT.failed;
}
