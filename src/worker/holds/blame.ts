import type { JobRecord } from "../../model/job.js";
import { HOUR } from "../../util/duration.js";
import type { RefusalsNote, SharedState } from "../notes.js";

/** This many jobs that draw the same refusal, with none accepted between them, are not at fault. */
const SAME_REFUSALS = 3;
/** The same for refusals in any words, since a reply can vary in ways that its signature does not take out. */
const ANY_REFUSALS = 10;
/** A refusal that has caused a hold is taken at first sight for this long, so a throttle that comes and goes fails nothing. */
const KNOWN_FOR = HOUR;

/** Decides whether a refusal is the job's own fault, from what happened to the jobs before it, in any run. */
export class Blame {
  /** Jobs that were blamed and have since been cleared. The worker queues them again. */
  readonly cleared: RefusalsNote["blamed"] = [];
  readonly #state: SharedState;
  readonly #task: string;
  #note: RefusalsNote = { blamed: [] };
  #isChanged = false;
  #refusedAt = 0;

  constructor(state: SharedState, task: string) {
    this.#state = state;
    this.#task = task;
  }

  get hasNews(): boolean {
    return this.#isChanged;
  }

  /** Takes over what other runs have seen. */
  refresh(): void {
    if (!this.#isChanged) this.#note = this.#state.get("refusals", this.#task) ?? { blamed: [] };
  }

  /** Whether a job has been accepted after this time, with no new kind of job refused since. */
  hasAcceptedSince(time: number): boolean {
    return (this.#note.acceptedAt ?? 0) > time;
  }

  /** Records a refusal that could be either side's fault, and returns whether the job is to blame, as far as is known. */
  blames({ id, queue, postponed }: JobRecord, signature: string, now: number): boolean {
    const { known } = this.#note;
    const isKnown = known?.signature === signature && Math.abs(now - known.at) < KNOWN_FOR;
    if (isKnown || postponed?.cause === "refusal") return false;
    const others = this.#note.blamed.filter((other) => other.id !== id);
    this.#refusedAt = now;
    this.#change({ blamed: [...others, { id, queue, signature }] });
    const alike = others.filter((other) => other.signature === signature);
    const isPattern = alike.length + 1 >= SAME_REFUSALS;
    if (!isPattern && others.length + 1 < ANY_REFUSALS) return true;
    const cleared = isPattern ? alike : others;
    this.cleared.push(...cleared);
    this.#change({ blamed: others.filter((other) => !cleared.includes(other)) });
    return false;
  }

  /** A refusal has caused or kept up a hold. `isNewKind` means that no hold had applied to the job before. */
  held(signature: string, isNewKind: boolean, now: number): void {
    this.#refusedAt = now;
    this.#change({ known: { signature, at: now }, acceptedAt: isNewKind ? undefined : this.#note.acceptedAt });
  }

  /** A job that was in flight beside a refused one says nothing about the time after the refusal. */
  accepted(startedAt: number): void {
    const { blamed, known, acceptedAt = 0 } = this.#note;
    const isNews = blamed.length > 0 || (known !== undefined && acceptedAt <= known.at);
    if (isNews && startedAt >= this.#refusedAt) this.#change({ blamed: [], acceptedAt: startedAt + 1 });
  }

  async publish(): Promise<void> {
    if (!this.#isChanged) return;
    const note = this.#note;
    await this.#state.update("refusals", this.#task, () => note);
    this.#isChanged = this.#note !== note;
  }

  #change(changes: Partial<RefusalsNote>): void {
    this.#note = { ...this.#note, ...changes };
    this.#isChanged = true;
  }
}
