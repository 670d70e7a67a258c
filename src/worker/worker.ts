import type { Claim, SettleAction } from "../model/driver.js";
import { isJobqError } from "../model/errors.js";
import { SECOND } from "../util/duration.js";
import { Admission, type Ticket } from "./admission.js";
import { Heartbeat } from "./heartbeat.js";
import { HeldJobScan } from "./held-job-scan.js";
import type { RunCounts, RunPlan } from "./run.js";
import { RunningJob } from "./running-job.js";
import { type HoldNote, SharedState } from "./shared-state.js";
import { handBack, type Verdict } from "./verdict.js";

/** How often a run with room looks for new jobs. */
const POLL = 250;
/** A pause is seen before the next claim, unless jobs are quicker than this. */
const NOTES_MAX_AGE = 20;
/** Quick jobs follow each other with no turn of the event loop, but signals, timers and I/O wait no longer than this. */
const LONGEST_SPRINT = 1;

const COUNTED_AS: Partial<Record<SettleAction, keyof RunCounts>> = { finish: "done", retry: "retried", fail: "failed" };

export interface RunResult extends RunCounts {
  holds: HoldNote[];
}

/**
 * One run. Each turn settles the jobs that ended and claims their successors in a single exchange with the driver,
 * which is what lets them share a sync or a round trip. No job starts until both are stored.
 */
export class Worker {
  readonly #plan: RunPlan;
  readonly #notes: SharedState;
  readonly #admission: Admission;
  readonly #running = new Map<Claim, RunningJob>();
  readonly #counts: RunCounts = { done: 0, retried: 0, failed: 0 };
  /** A verdict stays here until the driver has stored it. */
  readonly #unsettled: Verdict[] = [];
  readonly #heldJobScan: HeldJobScan | undefined;
  #jobsLeft: number;
  #isCircling = false;
  #exchangedAt = 0;
  #notesReadAt = 0;
  #breathedAt = 0;
  #inOutage = false;
  #failure: { error: unknown } | undefined;
  #wake: (() => void) | undefined;

  constructor(plan: RunPlan) {
    this.#plan = plan;
    this.#notes = new SharedState(plan.driver);
    this.#admission = new Admission(plan, this.#notes);
    this.#heldJobScan = plan.driver.spansQueues ? undefined : new HeldJobScan();
    this.#jobsLeft = plan.maxJobs;
  }

  async run(): Promise<RunResult> {
    const heartbeat = new Heartbeat(this.#plan, this.#notes, this.#running, () =>
      this.#inOutage ? this.#unsettled : [],
    );
    const wake = (): void => this.#wake?.();
    this.#plan.signal?.addEventListener("abort", wake);
    try {
      await this.#readNotes();
      await heartbeat.start();
      while (await this.#turn().catch((error) => this.#survive(error)));
      if (this.#failure) throw this.#failure.error;
      return { ...this.#counts, holds: this.#admission.holds };
    } finally {
      this.#plan.signal?.removeEventListener("abort", wake);
      await heartbeat.stop();
    }
  }

  get #isStopping(): boolean {
    const { signal, deadline } = this.#plan;
    if (signal?.aborted || Date.now() >= deadline) return true;
    return this.#failure !== undefined || this.#isCircling || this.#admission.isShutOut;
  }

  get #room(): number {
    return this.#isStopping ? 0 : Math.min(this.#plan.concurrency - this.#running.size, this.#jobsLeft);
  }

  /** Returns whether there is another turn. */
  async #turn(): Promise<boolean> {
    if (Math.abs(Date.now() - this.#breathedAt) >= LONGEST_SPRINT) await this.#breathe();
    const room = this.#room;
    if (room > 0 && Math.abs(Date.now() - this.#notesReadAt) > NOTES_MAX_AGE) await this.#readNotes();
    const hadVerdicts = this.#unsettled.length > 0;
    const claims = await this.#exchange(room > 0 ? Math.max(room, this.#heldJobScan?.takeBatch() ?? 0) : 0);
    this.#heldJobScan?.claimed(claims);
    if (this.#heldJobScan?.hasComeRound && !this.#isWaiting) this.#isCircling = true;
    if (claims.length > 0) await this.#admit(claims, room);
    if (this.#admission.hasNews) await this.#admission.publish(false);
    if (this.#inOutage) this.#reportOutage(undefined);

    if (this.#unsettled.length > 0) return true;
    if (this.#running.size > 0) {
      if (this.#room === 0) return this.#nap(undefined);
      return claims.length === room || this.#nap(POLL);
    }
    // On a server the claim may have overtaken the settling of a job that is due again at once.
    return hadVerdicts && this.#room > 0 ? true : this.#rest();
  }

  get #isWaiting(): boolean {
    return this.#plan.watch || this.#admission.nextSlotAt() !== undefined;
  }

  /** Nothing is running and nothing is due. */
  async #rest(): Promise<boolean> {
    await this.#admission.publish(true);
    const goesOn = this.#room > 0 && this.#isWaiting;
    if (!goesOn) await this.#admission.leave();
    if (!goesOn || this.#plan.watch) await this.#plan.driver.tidy?.();
    if (!goesOn) return false;
    const untilSlot = (this.#admission.nextSlotAt() ?? 0) - Date.now();
    return this.#nap(untilSlot > 0 ? Math.min(untilSlot, POLL) : POLL);
  }

  async #exchange(limit: number): Promise<Claim[]> {
    const { driver } = this.#plan;
    const verdicts = this.#unsettled.slice();
    const request = limit > 0 ? this.#admission.request(limit) : undefined;
    const claim = async (): Promise<Claim[]> => (request ? driver.claim(request) : []);
    const early = this.#mayClaimFirst(verdicts) ? claim() : undefined;
    const settling = verdicts.length > 0 ? driver.settle(verdicts) : [];
    const [settled, claimed] = await Promise.allSettled([settling, early ?? claim()]);
    const claims = claimed.status === "fulfilled" ? claimed.value : [];
    try {
      if (settled.status === "rejected") throw settled.reason;
      this.#unsettled.splice(0, verdicts.length);
      this.#exchangedAt = Date.now();
      for (const [index, verdict] of verdicts.entries()) this.#report(verdict, settled.value[index] === true);
    } catch (error) {
      this.#unsettled.push(...claims.map(handBack));
      throw error;
    }
    if (claimed.status === "rejected") throw claimed.reason;
    return claims;
  }

  /**
   * Sent first, a claim is served while the settlements are encoded. But it must not overtake a job that is being
   * put back, nor take a job whose lease may have lapsed just as it is about to be finished.
   */
  #mayClaimFirst(verdicts: readonly Verdict[]): boolean {
    const leasesAreFresh = Date.now() - this.#exchangedAt < this.#plan.leaseLength / 3;
    return leasesAreFresh && verdicts.every(({ action }) => action === "finish");
  }

  async #admit(claims: Claim[], room: number): Promise<void> {
    const handAllBack = (): void => void this.#unsettled.push(...claims.map(handBack));
    if (this.#isStopping) return handAllBack();
    const { tickets, verdicts } = await this.#admission.admit(claims, room).catch((error: unknown) => {
      handAllBack();
      throw error;
    });
    for (const verdict of verdicts) this.#unsettled.push(verdict);
    this.#heldJobScan?.admitted(claims, verdicts);
    this.#jobsLeft -= tickets.length + verdicts.filter(({ action }) => action === "fail").length;
    for (const ticket of tickets) this.#start(ticket);
    for (const { claim } of tickets) this.#plan.observer.started(claim.job);
  }

  #start(ticket: Ticket): void {
    const job = new RunningJob(ticket.claim.job, ticket.task);
    this.#running.set(ticket.claim, job);
    job.run().then((outcome) => {
      this.#running.delete(ticket.claim);
      this.#unsettled.push(this.#admission.conclude(ticket, outcome));
      if (outcome.kind === "hold") this.#jobsLeft++;
      this.#wake?.();
    });
  }

  #report(verdict: Verdict, stillLeased: boolean): void {
    this.#heldJobScan?.settled(verdict);
    const count = COUNTED_AS[verdict.action];
    if (count === undefined) return;
    if (stillLeased) {
      this.#counts[count]++;
      this.#plan.observer.settled(verdict);
    } else {
      this.#plan.observer.lost(verdict.job);
    }
  }

  /** A watching run waits out its server. Any other fault ends the run, but only once the jobs in flight have ended. */
  async #survive(error: unknown): Promise<boolean> {
    if (this.#plan.watch && !this.#isStopping && isJobqError(error, "UNAVAILABLE")) {
      if (!this.#inOutage) this.#reportOutage(error);
      await new Promise((resume) => setTimeout(resume, SECOND / 2));
      return true;
    }
    const isFirst = this.#failure === undefined;
    this.#failure ??= { error };
    const inFlight = this.#running.size > 0;
    while (this.#running.size > 0) await this.#nap(undefined);
    return inFlight || (isFirst && this.#unsettled.length > 0);
  }

  #reportOutage(error: Error | undefined): void {
    this.#inOutage = error !== undefined;
    this.#plan.observer.outage(error);
  }

  async #readNotes(): Promise<void> {
    await this.#notes.refresh();
    this.#notesReadAt = Date.now();
  }

  /** Gives the event loop a turn. */
  #breathe(): Promise<true> {
    this.#breathedAt = Date.now();
    return new Promise((resume) => setImmediate(resume, true));
  }

  /** Until a job ends, the run is told to stop, or `limit` has passed. */
  #nap(limit: number | undefined): Promise<true> {
    return new Promise((resume) => {
      const timer = limit === undefined ? undefined : setTimeout(resume, limit, true);
      this.#wake = () => {
        this.#wake = undefined;
        clearTimeout(timer);
        // Jobs that end together should be settled together.
        resume(this.#running.size > 0 ? this.#breathe() : true);
      };
    });
  }
}
