import { EVERY_QUEUE, queueKeys } from "../../state/keys.js";
import { Notes } from "../../state/notes.js";
import { Pauses } from "../../state/pauses.js";
import type { Scope } from "../connection/scope.js";
import { overlap, type Pause, readConditions, withPausedQueues } from "./conditions.js";
import { moveNote } from "./move-note.js";

export interface PauseResult {
  /** The queues that were paused, or that were resumed. `*` is every queue. */
  queues: readonly string[];
  /** The pauses that now apply to the queues that were named. Resuming one queue leaves a pause of `*`. */
  pauses: Pause[];
}

/** With `isAll`, stops whatever this app's runs would take. */
export async function pause({ driver, queues, isAll = queues === undefined }: Scope): Promise<PauseResult> {
  await (await Pauses.read(driver)).pause(queues ?? [], isAll);
  const { pauses } = await readConditions({ driver, queues });
  return { queues: isAll ? [EVERY_QUEUE] : queueKeys(queues), pauses };
}

/**
 * With `isAll`, lifts every pause of this app. Refuses while a move is at work on these queues, or has left jobs on
 * both of its connections.
 */
export async function resume(scope: Scope): Promise<PauseResult> {
  const { driver, isAll } = scope;
  const queues = isAll ? await withPausedQueues(scope) : scope.queues;
  const before = (await readConditions({ driver, queues })).pauses.map(({ queue }) => queue);
  const move = moveNote(await Notes.read(driver)).value;
  if (move && overlap(move.queues, queueKeys(queues))) {
    const lock = await (await import("./move-lock.js")).MoveLock.find(driver);
    lock?.refuseIfInDoubt();
    if (!queues || move.paused.every((queue) => queues.includes(queue))) await lock?.release();
  }
  const stored = await Pauses.read(driver);
  await stored.resume([...(queues ?? stored.queues), ...(isAll ? [EVERY_QUEUE] : [])]);
  const { pauses } = await readConditions({ driver, queues });
  return { queues: before.filter((queue) => !pauses.some((pause) => pause.queue === queue)), pauses };
}
