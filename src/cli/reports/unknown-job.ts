import type { JobQueue } from "../../queue/job-queue.js";
import { formatDuration } from "../../util/duration.js";
import { EXIT } from "../exit.js";
import { complain } from "../output/streams.js";

export function complainOfUnknownJob(queue: JobQueue, id: string, flags: { queue?: string }): void {
  const { keepHistory, coversEveryQueue } = queue.info;
  const elsewhere = coversEveryQueue || flags.queue ? "" : " For a job in another queue, give --queue.";
  complain(`there is no job ${id}`, `Finished jobs are remembered for ${formatDuration(keepHistory)}.${elsewhere}`);
  process.exitCode = EXIT.failed;
}
