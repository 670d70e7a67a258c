// `jobq kill` leaves a note, since that reaches a worker on any host and outlasts a worker that has died.
import type { JobRecord } from "../model/job.js";
import type { Outcome } from "../model/task.js";
import { shortHash } from "../util/hash.js";
import type { SharedState } from "./notes.js";

/** How the reason of every kill begins. */
export const KILLED_BY = "killed by ";

/** Leaves room, in a note's name, for what jobq and a broker's ledger put around an id. */
const LONGEST_SUBJECT = 100;

export function killSubject(id: string): string {
  return id.length > LONGEST_SUBJECT ? `${id.slice(0, LONGEST_SUBJECT)}${shortHash(id)}` : id;
}

/** Why the job must be stopped or not started, if it must. A request that has failed the job once is spent. */
export function killReason(state: SharedState, job: JobRecord): string | undefined {
  const note = state.get("kill", killSubject(job.id));
  if (note === undefined || job.createdAt > note.at) return undefined;
  return job.errors?.some(({ message }) => message.startsWith(note.reason)) ? undefined : note.reason;
}

/** Work that was completed in spite of a kill stays done: a mail that the relay has taken cannot be called back. */
export function asKilled(outcome: Outcome, reason: string): Outcome {
  if (outcome.kind === "done") return outcome;
  const { delivery, progress, output, partlyDone } = outcome;
  const detail = outcome.reason.replace(` (${reason})`, "");
  const fullReason = detail.startsWith(reason) ? detail : `${reason}: ${detail}`;
  return { kind: "failed", reason: fullReason, delivery, progress, output, partlyDone };
}
