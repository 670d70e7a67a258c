import { UsageError } from "../model/errors.js";
import type { JobQueue } from "../queue/job-queue.js";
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
