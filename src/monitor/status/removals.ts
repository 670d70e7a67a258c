// Jobs that an edit of jobs.json removed. The edit may have been deliberate, so this never fails the check.
import type { ReportedRemoval } from "../../drivers/file/edits/removal.js";
import { REMOVALS_KEPT_MS } from "../../drivers/file/edits/removals.js";
import { DAY, lengthOfTime } from "../../util/duration.js";
import { plural, shellWord } from "../../util/text.js";

/** `command` gives a command on this queue, for the user to copy. */
export function aboutRemoval(removal: ReportedRemoval, command: (words: string) => string) {
  const { at, jobs } = removal;
  return {
    code: "jobs-removed",
    severity: Date.now() - at < DAY ? "warning" : "info",
    summary: `${plural(jobs, "job")} ${jobs === 1 ? "was" : "were"} removed by an edit of the queue's file`,
    cure: cureFor(removal, command),
    since: at,
  } as const;
}

function cureFor(removal: ReportedRemoval, command: (words: string) => string): string {
  const { at, jobs, kept, keyTaken = 0, file, isUnrecorded } = removal;
  const them = jobs === 1 ? "it" : "them";
  const some = (count: number): string => (count === jobs ? them : `${count} of them`);
  if (kept === 0)
    return `jobq has no copy of ${them}. If the edit was a mistake, add ${them} again or look in a backup.`;
  if (isUnrecorded || file === undefined) return `To see how to bring ${them} back: ${command("status")}`;
  const left = lengthOfTime(at + REMOVALS_KEPT_MS - Date.now());
  const taken = keyTaken === 1 ? "another job has taken its key" : "other jobs have taken their keys";
  return [
    `If that was meant, nothing needs doing. jobq keeps a copy of ${some(kept)} for another ${left}.`,
    keyTaken > 0 && `It would not add ${some(keyTaken)} again, because ${taken}.`,
    keyTaken < kept
      ? `To bring ${some(kept - keyTaken)} back: ${command(`add --batch ${shellWord(file)}`)}`
      : `The copy is in ${shellWord(file)}`,
  ]
    .filter(Boolean)
    .join(" ");
}
