import type { JobQueue } from "../../queue/job-queue.js";
import { probablyMeant } from "../../util/nearest.js";
import { EXIT } from "../exit.js";
import { complain } from "../output/streams.js";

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
