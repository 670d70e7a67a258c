// Pauses and holds: the two reasons, beside a rate limit, for which due jobs do not run.

import type { CompleteDriver } from "../../model/complete-driver.js";
import type { Queues } from "../../model/driver.js";
import { type HoldNote, Holds, holdForUsers } from "../../state/holds.js";
import { EVERY_QUEUE } from "../../state/keys.js";
import { LaravelQueues } from "../../state/laravel-queues.js";
import { LastRuns } from "../../state/last-runs.js";
import { Notes } from "../../state/notes.js";
import { Pauses } from "../../state/pauses.js";
import { MINUTE } from "../../util/duration.js";
import type { Scope } from "../connection/scope.js";
import { type MoveRoute, moveNote } from "./move-note.js";

export interface Pause {
  /** `*` is every queue. */
  queue: string;
  since: number;
  /** A move away from this queue that has not reached its end. */
  move?: MoveRoute;
}

/** Times are Unix milliseconds. */
export interface Conditions {
  pauses: Pause[];
  /** As the last run that tried each task found it. */
  holds: HoldNote[];
  lastRunAt: number | undefined;
}

export async function readConditions({ driver, queues }: Scope): Promise<Conditions> {
  const notes = await Notes.read(driver);
  const move = moveNote(notes).value;
  const moveOf = (queue: string): Pick<Pause, "move"> =>
    move && overlap(move.queues, [queue]) ? { move: { from: move.from, to: move.to, queues: move.queues } } : {};
  const applies = (queue: string): boolean => queue === EVERY_QUEUE || (queues?.includes(queue) ?? true);
  const pauses = new Pauses(notes).listed.filter(({ queue }) => applies(queue));
  const runs = new LastRuns(notes).all.filter(({ queue }) => applies(queue)).map(({ at }) => at);
  return {
    pauses: pauses.map((pause) => ({ ...pause, ...moveOf(pause.queue) })),
    holds: new Holds(notes).all.map(holdForUsers),
    lastRunAt: runs.length > 0 ? Math.max(...runs) : undefined,
  };
}

/** Whether no run has been seen for `silence`. A live run says so only once a minute, so that is at least two. */
export function runsHaveStopped({ lastRunAt = 0 }: Conditions, silence: number): boolean {
  return lastRunAt < Date.now() - Math.max(silence, 2 * MINUTE);
}

/** The queues of the scope, and any other that this app has paused on a server. */
export async function withPausedQueues({ driver, queues }: Scope): Promise<Queues> {
  const paused = (await Pauses.read(driver)).ownQueues;
  return queues && [...new Set([...queues, ...paused])];
}

export async function liftHolds(driver: CompleteDriver): Promise<void> {
  const notes = await Notes.read(driver);
  await new Holds(notes).liftAll();
  await new LaravelQueues(notes).forgetAll();
}

export function queueInWords(queue: string): string {
  return queue === EVERY_QUEUE ? "every queue" : `the queue "${queue}"`;
}

/** Whether two lists of queues share one. `*` is every queue. */
export function overlap(some: readonly string[], others: readonly string[]): boolean {
  return [...some, ...others].includes(EVERY_QUEUE) || some.some((queue) => others.includes(queue));
}
