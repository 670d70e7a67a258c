// `jobq kill` and the stop of a mailing leave a note, since that reaches a worker on any host and outlasts a worker
// that has died.
import type { JobRecord } from "../model/job.js";
import type { Failed, Outcome } from "../model/task.js";
import { noteKey } from "../state/keys.js";
import type { Notes } from "../state/notes.js";

/** Why the job must be killed or not started, if it must. A request that has failed the job once is spent. */
export function killReason(notes: Notes, job: JobRecord): string | undefined {
  const note = notes.get("kill", noteKey(job.id));
  if (note === undefined || job.createdAt > note.at) return undefined;
  return job.errors?.some(({ killRequest }) => killRequest === note.reason) ? undefined : note.reason;
}

export interface Killed extends Failed {
  /** The reason that the request gave. */
  readonly killRequest: string;
}

/** Work that was completed in spite of a kill stays done: a mail that the relay has taken cannot be called back. */
export function asKilled(outcome: Outcome, reason: string): Outcome | Killed {
  if (outcome.kind === "done") return outcome;
  const { reasonCode, reply, progress, output, partlyDone } = outcome;
  const detail = outcome.reason.replace(` (${reason})`, "");
  const fullReason = detail.startsWith(reason) ? detail : `${reason}: ${detail}`;
  return { kind: "failed", killRequest: reason, reason: fullReason, reasonCode, reply, progress, output, partlyDone };
}
