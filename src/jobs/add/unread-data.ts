// Some commands never see a job's data, so a job can have data that none of its steps would read.
import type { JobRecord } from "../../model/job.js";
import type { TaskSource } from "../../model/task.js";
import { InputError } from "../../util/errors.js";

type TaskFinder = Pick<TaskSource, "find">;

/** The ways to write "no data". PHP writes an empty object as `[]`, and Laravel's default is `""`. */
const NO_DATA = /^\s*(?:\{\s*\}|\[\s*\]|""|null)\s*$/;

const CAUSES = {
  shellLine: {
    reason: "a line for the shell gets no data",
    cure: 'write the command as a list, which gets the data on stdin: "command": ["./report.sh", "--pdf"]',
  },
  scheduleWithoutData: {
    reason: 'the command of a schedule that has no "data" gets none',
    cure: 'give the schedule "data" in config.json. Its command then gets the data of each job on stdin',
  },
};

/** A task that is unknown here may well read the data where it runs. */
export function hasUnreadData({ taskName, chain, data }: JobRecord, tasks: TaskFinder): boolean {
  const ignoresData = (step: string): boolean => tasks.find(step)?.ignoresData !== undefined;
  return ignoresData(taskName) && (chain?.next ?? []).every(ignoresData) && !NO_DATA.test(data);
}

/** For new data only. A job that was once accepted can always be restored, moved and rescheduled. */
export function refuseUnreadData(job: JobRecord, tasks: TaskFinder): void {
  if (!hasUnreadData(job, tasks)) return;
  const steps = `"${job.taskName}"${job.chain?.next.length ? " or the steps after it" : ""}`;
  const { reason, cure } = CAUSES[tasks.find(job.taskName)?.ignoresData ?? "shellLine"];
  throw new InputError(
    `the data was refused, because it never reaches ${steps}: ${reason}`,
    `Give no data, or ${cure}.`,
  );
}
