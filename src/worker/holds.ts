import { taskKey } from "../model/job.js";
import type { Hold, Task } from "../model/task.js";
import { formatDuration, MINUTE, SECOND } from "../util/duration.js";
import type { RunPlan } from "./run.js";
import type { HoldNote, SharedState } from "./shared-state.js";

/** A watching run tries a held task again after this long, doubling to a minute. Any other waits the whole minute. */
const FIRST_PROBE = 2 * SECOND;
/** On a server, a held job is put back for at most this long, so that cron's next run finds it due. */
export const LONGEST_PUT_BACK = 30 * SECOND;

export const RESTART_TO_RELOAD = "a --watch run must be restarted to see new settings";

interface Held {
  note: HoldNote;
  /** Cleared once this run may try again, at `probeAt`. */
  blocks: boolean;
  probeAt: number;
  readonly wait: number;
  /** For a hold on single jobs: those that have not gone through since. */
  readonly jobs: Set<string>;
}

/** The tasks and jobs that are held, in this run and, through notes, across runs. */
export class Holds {
  /** Replaced, never shrunk: see `Skip.jobs`. */
  skippedJobs = new Set<string>();
  readonly #notes: SharedState;
  readonly #plan: RunPlan;
  readonly #held = new Map<string, Held>();
  /** Tasks with a note that a later job has shown to be out of date. */
  readonly #recovered = new Set<string>();
  readonly #unwritten = new Map<string, Task>();

  constructor(notes: SharedState, plan: RunPlan) {
    this.#notes = notes;
    this.#plan = plan;
  }

  get standing(): HoldNote[] {
    return [...this.#held.values()].map(({ note: { settingsDigest: _, ...note } }) => note);
  }

  get hasNews(): boolean {
    return this.#unwritten.size > 0 || this.#recovered.size > 0;
  }

  /** Ends the waits that are over, or that `jobq retry` lifted, and returns the tasks that must still be skipped. */
  skippedTasks(now: number): string[] {
    const skipped: string[] = [];
    for (const [key, held] of this.#held) {
      if (!held.blocks) continue;
      const lifted = !this.#unwritten.has(key) && this.#notes.get("hold", key) === undefined;
      if (lifted || held.probeAt <= now || held.probeAt > now + MINUTE) {
        held.blocks = false;
        if (held.jobs.size > 0) this.skippedJobs = new Set();
      } else if (held.note.scope === "task") {
        skipped.push(key);
      }
    }
    return skipped;
  }

  /** Whether `putBackUntil` could say anything but undefined. */
  concerns(task: Task): boolean {
    return this.#held.size > 0 || this.#notes.get("hold", taskKey(task.name)) !== undefined;
  }

  /** If this job must not be tried now, the time for which to put it back. */
  async putBackUntil(task: Task, id: string): Promise<number | undefined> {
    const key = taskKey(task.name);
    const held = this.#held.get(key);
    if (held?.blocks && (held.note.scope === "task" || this.skippedJobs.has(id))) return putBackTime(held);
    const note = this.#notes.get("hold", key);
    const coolsOff =
      note?.until !== undefined && note.until > Date.now() && note.settingsDigest === (await task.settingsDigest?.());
    return coolsOff ? putBackTime(this.#begin(key, note)) : undefined;
  }

  /** Returns the time for which to put the job back. */
  raise(task: Task, id: string, hold: Hold): number {
    const { reason, cause, scope, coolOff } = hold;
    const advice = hold.advice + this.#caveat();
    const key = taskKey(task.name);
    const earlier = this.#held.get(key);
    // A job that was in flight beside the one that stopped the whole task must not let the task go on.
    if (earlier?.blocks && earlier.note.scope === "task" && coolOff === undefined) return putBackTime(earlier);
    const since = (earlier?.note ?? this.#notes.get("hold", key))?.since ?? Date.now();
    const until = coolOff === undefined ? undefined : Date.now() + coolOff;
    const isNews = !earlier?.blocks || earlier.note.scope !== scope || coolOff !== undefined;
    const held = isNews ? this.#begin(key, { task: task.name, reason, advice, cause, scope, since, until }) : earlier;
    if (isNews) this.#unwritten.set(key, task);
    this.#recovered.delete(key);
    if (scope === "job") {
      // Counted from the last job, or a long line of them would be started over before its end was reached.
      held.probeAt = Date.now() + held.wait;
      held.jobs.add(id);
      this.skippedJobs.add(id);
    }
    return putBackTime(held);
  }

  /** A job of this task ended some other way than in a hold. */
  passed(task: Task, id: string): void {
    if (!this.concerns(task)) return;
    const key = taskKey(task.name);
    const held = this.#held.get(key);
    held?.jobs.delete(id);
    if (held && (held.note.scope === "task" ? held.blocks : held.jobs.size > 0)) return;
    this.#held.delete(key);
    if (this.#notes.get("hold", key) !== undefined) this.#recovered.add(key);
  }

  /** Tells other processes. A hold on single jobs is withdrawn only `atRest`, once every job has had its turn. */
  async publish(atRest: boolean): Promise<void> {
    for (const [key, task] of this.#unwritten) {
      const held = this.#held.get(key);
      if (held?.note.until !== undefined) held.note = { ...held.note, settingsDigest: await task.settingsDigest?.() };
      await this.#notes.update("hold", key, () => held?.note);
      this.#unwritten.delete(key);
    }
    for (const key of this.#recovered) {
      if (!atRest && this.#notes.get("hold", key)?.scope === "job") continue;
      await this.#notes.update("hold", key, () => undefined);
      this.#recovered.delete(key);
    }
  }

  /** What a task's own advice cannot know. */
  #caveat(): string {
    if (this.#plan.watch) return ` (${RESTART_TO_RELOAD})`;
    return this.#plan.driver.spansQueues ? "" : ` (held jobs are due again in ${formatDuration(LONGEST_PUT_BACK)})`;
  }

  #begin(key: string, note: HoldNote): Held {
    const earlier = this.#held.get(key);
    const wait = this.#plan.watch ? Math.min(earlier ? earlier.wait * 2 : FIRST_PROBE, MINUTE) : MINUTE;
    const held = { note, wait, blocks: true, probeAt: Date.now() + wait, jobs: earlier?.jobs ?? new Set<string>() };
    this.#held.set(key, held);
    if (earlier?.note.reason !== note.reason) this.#plan.observer.held(note);
    return held;
  }
}

function putBackTime({ probeAt }: Held): number {
  return Math.min(probeAt, Date.now() + LONGEST_PUT_BACK);
}
