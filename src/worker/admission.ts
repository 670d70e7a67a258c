// May this job start? `Admission.#decide` is the whole answer. The rest of this file asks the same questions ahead of
// a claim, so that a driver can skip the jobs that would only be put back, and learns from each job that ends.

import { isSerializedPhp } from "../codec/laravel.js";
import type { Claim, ClaimRequest, Skip } from "../model/driver.js";
import {
  BULK_QUEUE,
  DEFAULT_QUEUE,
  hasExpired,
  hasLostAttemptAgain,
  isBulkQueue,
  type JobRecord,
  lastError,
  MAX_HOLD_WAIT_MS,
  type Postponement,
  splitTaskName,
  taskKey,
  withError,
} from "../model/job.js";
import { attemptsAllowed } from "../model/policy.js";
import { routeKeyOf, routeNameOf } from "../model/route.js";
import { type Deferred, heldTask, type NeedsSetting, type Outcome, type Task } from "../model/task.js";
import type { HoldNote, StoredHold } from "../state/holds.js";
import { holdForUsers } from "../state/holds.js";
import { Kills } from "../state/kills.js";
import type { Notes } from "../state/notes.js";
import { Pauses } from "../state/pauses.js";
import { Stops } from "../state/stops.js";
import { MINUTE } from "../util/duration.js";
import { groupBy } from "../util/group.js";
import { isoTime } from "../util/time.js";
import { Concurrency, type Route } from "./concurrency.js";
import { OpenQueues } from "./open-queues.js";
import { RateLimiter } from "./rate-limiter.js";
import type { RunPlan } from "./run.js";
import { deferral, MAX_PROBE_WAIT_MS, TaskHolds, wasAccepted } from "./task-holds.js";
import {
  backOff,
  deliveryOf,
  errorOf,
  failUnrun,
  judge,
  killUnrun,
  MIN_PUT_BACK_MS,
  putBack,
  reportOf,
  stopped,
  type Verdict,
} from "./verdict.js";

const OUT_OF_ATTEMPTS = "out of attempts: the worker stopped during the last one, or the limit was lowered";

/** What stands between one route's jobs and their start. */
interface Gate extends Route {
  readonly holds: TaskHolds;
  readonly rateLimiter: RateLimiter | undefined;
}

/** A claimed job that may start. */
export interface Ticket {
  readonly claim: Claim;
  readonly gate: Gate;
  /** The time of its rate-limit slot. */
  readonly slot?: number;
}

/** The jobs that lack a setting. They stay due, and a run passes over them until it `expiresAt`. */
interface PassedOver {
  readonly skipReason: string;
  readonly expiresAt: number;
  readonly ids: Set<string>;
}

/** Runs in one process share their driver, which must tell them and their reasons for skipping apart. */
let lastSerial = 0;

export class Admission {
  readonly #plan: RunPlan;
  readonly #notes: Notes;
  readonly #kills: Kills;
  readonly #stops: Stops;
  readonly #pauses: Pauses;
  readonly #queues: OpenQueues;
  readonly #concurrency: Concurrency;
  readonly #run = ++lastSerial;
  /** The gates of the tasks that this run has met, under the present settings. */
  readonly #gates = new Map<Task, Gate>();
  /** By key: what holds the jobs of each unknown task. */
  readonly #standIns = new Map<string, Task>();
  /** By reason. */
  readonly #missingSettings = new Map<string, HoldNote>();
  #passedOver: PassedOver | undefined;
  /** The jobs that have started or ended since the last claim: more of their kind are likely due. */
  #recent: Ticket[] = [];
  #hasJobEnded = false;
  #claimedAt = 0;

  constructor(plan: RunPlan, notes: Notes) {
    this.#plan = plan;
    this.#notes = notes;
    this.#kills = new Kills(notes);
    this.#stops = new Stops(notes);
    this.#pauses = new Pauses(notes);
    this.#queues = new OpenQueues(plan, notes);
    this.#concurrency = new Concurrency(plan);
  }

  /** How many more jobs may start now, whatever their tasks. */
  get room(): number {
    return this.#concurrency.freeInRun;
  }

  /** Whether no queue is left that this run could ever take from. */
  get isShutOut(): boolean {
    return this.#queues.isShutOut;
  }

  /** The holds that have kept jobs of this run waiting, and still stand. */
  get holds(): HoldNote[] {
    const met = [...this.#gates.values()].flatMap(({ holds }) => holds.met.map(holdForUsers));
    return [...this.#queues.holds, ...met, ...this.#missingSettings.values()];
  }

  /** Sorts claimed jobs into those that start now and those that do not. If the run `isStopping`, none starts. */
  async admit(claims: readonly Claim[], isStopping: boolean): Promise<{ tickets: Ticket[]; verdicts: Verdict[] }> {
    const tickets: Ticket[] = [];
    const verdicts: Verdict[] = [];
    try {
      for (const claim of claims) {
        const task = this.#taskOf(claim.job);
        const gate = task && (this.#gateOf(claim.job) ?? (await this.#openGate(task, claim.job)));
        const now = this.#plan.clock.now();
        const decision = isStopping ? putBack(claim) : this.#decide(claim, gate, now);
        if ("gate" in decision) {
          this.#concurrency.started(decision.gate, claim.job.queue, now);
          this.#markRecent(decision);
          tickets.push(decision);
        } else verdicts.push(this.#counted(decision));
      }
      const isLimited = tickets.some(({ gate }) => gate.rateLimiter);
      return { tickets: isLimited ? await this.#takeRateSlots(tickets, verdicts) : tickets, verdicts };
    } catch (error) {
      for (const { gate, claim } of tickets) this.#concurrency.ended(gate, claim.job.queue);
      throw error;
    }
  }

  #decide(claim: Claim, gate: Gate | undefined, now: number): Ticket | Verdict {
    const { capabilities, tasks } = this.#plan;
    const { job } = claim;
    const task = gate?.task;

    // It is not this run's to take.
    if (capabilities.sharesWithLaravel && job.failedAt === undefined && isSerializedPhp(job)) {
      this.#queues.leaveToLaravel(job);
      return putBack(claim);
    }
    const pausedAt = this.#pauses.since(job.queue);
    if (pausedAt !== undefined)
      return this.#wait(claim, { cause: "hold", since: pausedAt }, now + MIN_PUT_BACK_MS, now);

    // It must never run.
    if (job.failedAt !== undefined) return failUnrun(claim, now);
    if (this.#stops.covers(job)) return stopped(putBack(claim), task, now);
    const killed = this.#kills.reasonFor(job);
    if (killed !== undefined) return killUnrun(claim, now, killed, task);
    if (hasExpired(job, now)) return failUnrun(claim, now, `expired at ${isoTime(job.expiresAt ?? 0)}`, task);
    if (!gate) return failUnrun(claim, now, tasks.whyUnknown(job.taskName).message);
    if (job.attempts > attemptsAllowed(job, gate.task.policy)) return failUnrun(claim, now, OUT_OF_ATTEMPTS, task);

    // It has to wait.
    if (hasLostAttemptAgain(job)) return backOff(claim, gate.task, now);
    const holds = gate.holds.on(job.queue);
    for (const hold of holds) gate.holds.meet(hold);
    const resting = holds.find((hold) => gate.holds.restUntil(hold, now) > now);
    if (resting) return this.#waitForHold(claim, gate, resting, now);
    if (gate.rateLimiter?.isFull(job.queue, now)) return this.#waitForRateSlot(claim, gate.rateLimiter, now);
    if (this.room <= 0 || this.#freeSlots(gate, job.queue, holds, now) === 0) return putBack(claim);
    return { claim, gate };
  }

  /** The verdict on an attempt. */
  conclude(ticket: Ticket, outcome: Outcome): Verdict {
    const { claim, gate, slot } = ticket;
    const wasRefused = outcome.kind === "hold" || (outcome.kind !== "done" && outcome.refusal !== undefined);
    const now = this.#plan.clock.now();
    const wasSkipped = outcome.kind === "done" && outcome.wasSkipped;
    const accepted = !wasSkipped && wasAccepted(outcome);
    const code = outcome.kind === "deferred" ? outcome.code : undefined;
    const givesUp = code !== undefined && gate.holds.givesUp(claim.job, code, now);
    // What a job met under earlier settings says nothing about the present ones.
    if (!wasSkipped && this.#gates.get(gate.task) === gate) {
      gate.holds.ended(claim.job, givesUp ? { kind: "failed", reason: "", partlyDone: accepted } : outcome, now);
      if (accepted || wasRefused) this.#concurrency.learn(gate, accepted);
    }
    this.#concurrency.ended(gate, claim.job.queue);
    this.#markRecent(ticket);
    this.#hasJobEnded = true;
    const usesAttempt = outcome.kind === "done" || outcome.kind === "retry" || outcome.kind === "failed";
    if (slot !== undefined) gate.rateLimiter?.ended(slot, accepted || (usesAttempt && !wasSkipped));

    if (usesAttempt) return this.#counted(judge(claim, outcome, gate.task, now));
    if (outcome.kind === "deferred") return this.#counted(this.#defer(ticket, outcome, givesUp, now));
    if (outcome.kind === "needsSetting") return this.#waitForSetting(ticket, outcome, now);
    const hasReport = outcome.progress !== undefined || outcome.output !== undefined;
    const report = hasReport ? reportOf(claim.job, outcome) : undefined;
    return this.#waitForHold(claim, gate, gate.holds.on(claim.job.queue)[0], now, report);
  }

  /** How many jobs to claim for the tasks that have just started or ended one. */
  toRefill(): number {
    const now = this.#plan.clock.now();
    let count = 0;
    for (const { gate, claim } of this.#recent)
      count += this.#mayStart(gate, claim.job.queue, gate.holds.on(claim.job.queue), now);
    return Math.max(count, Number(this.#hasJobEnded));
  }

  /** Undefined when there is no queue to take from now. */
  request(limit: number): ClaimRequest | undefined {
    this.#claimedAt = this.#plan.clock.now();
    this.#recent = [];
    this.#hasJobEnded = false;
    const open = this.#queues.select();
    if (!open) return undefined;
    const skip = this.#plan.capabilities.honoursSkip ? this.#skip(open.closed, this.#claimedAt) : undefined;
    return { queues: open.queues, limit, run: this.#run, hasTask: this.#hasTask, skip };
  }

  /** The next time at which a waiting job can start, if that is so soon that the run should stay for it. */
  awaitedTime(): number | undefined {
    const now = this.#plan.clock.now();
    const times = [...this.#gates.values()].flatMap(({ holds, rateLimiter }) => {
      // A claim that was made since a rest ended has found no job to try.
      const rests = holds.met.filter((hold) => holds.restUntil(hold, now) > this.#claimedAt);
      const ends = rests.filter((hold) => holds.isWorthStaying(hold, now)).map((hold) => holds.restUntil(hold, now));
      const isHeld = (queue: string): boolean => rests.some((hold) => (hold.queue ?? queue) === queue);
      return [...ends, ...(rateLimiter?.awaitedTimes(now, isHeld) ?? [])];
    });
    return times.length > 0 ? Math.min(...times) : undefined;
  }

  /** Forgets what was learned under earlier settings. Jobs in flight end at the gates that they started at. */
  async settingsChanged(): Promise<void> {
    await this.leave();
    this.#gates.clear();
    this.#standIns.clear();
    this.#missingSettings.clear();
    this.#passedOver = undefined;
    this.#concurrency.startAgain(this.#plan.clock.now());
  }

  /** Stores what other runs need to know. */
  async save(): Promise<void> {
    for (const { holds } of this.#gates.values()) await holds.beforeSaving();
    await this.#notes.save();
  }

  /** As `save`, and lets the next run take over any wait for a rate slot. */
  async leave(): Promise<void> {
    for (const { rateLimiter } of this.#gates.values()) rateLimiter?.leave();
    await this.save();
  }

  readonly #hasTask = (taskName: string): boolean => this.#plan.tasks.find(taskName) !== undefined;

  /** Undefined for a forbidden task. One that is only unknown may be deployed soon, or be known to another run. */
  #taskOf({ taskName }: JobRecord): Task | undefined {
    const { tasks } = this.#plan;
    const known = tasks.find(taskName) ?? this.#standIns.get(taskKey(taskName));
    if (known || tasks.isForbidden(taskName)) return known;
    const standIn = heldTask({ name: splitTaskName(taskName).task }, tasks.whyUnknown(taskName));
    this.#standIns.set(taskKey(taskName), standIn);
    return standIn;
  }

  #gateOf(job: JobRecord): Gate | undefined {
    const task = this.#taskOf(job);
    return task && this.#gates.get(task.route?.(job) ?? task);
  }

  async #openGate(named: Task, job: JobRecord): Promise<Gate> {
    const task = named.route?.(job) ?? named;
    const key = routeKeyOf(task);
    const holds = new TaskHolds(task, this.#notes, this.#plan);
    await holds.liftOutdated();
    const rateLimiter = task.policy.rateLimit && new RateLimiter(this.#notes, this.#plan, key, task.policy.rateLimit);
    const gate = { task, key, isRouted: named.route !== undefined, holds, rateLimiter };
    this.#gates.set(task, gate);
    return gate;
  }

  #freeSlots(gate: Gate, queue: string, holds: readonly StoredHold[], now: number): number {
    // Other runs are known only by the task names in their jobs, and no job has an account's name.
    const isBusy = gate.task.account === undefined && this.#plan.isBusyElsewhere?.(taskKey(gate.task.name));
    return isBusy ? 0 : this.#concurrency.free(gate, queue, holds, now);
  }

  /** The last part of `#decide`, for a job that is not claimed yet: how many such jobs would start. */
  #mayStart(gate: Gate, queue: string, holds: readonly StoredHold[], now: number): number {
    if (holds.some((hold) => gate.holds.restUntil(hold, now) > now) || gate.rateLimiter?.isFull(queue, now)) return 0;
    return this.#freeSlots(gate, queue, holds, now);
  }

  /** A hold's jobs are skipped only once the run has met one, which is how it knows that any wait. */
  #skip(queues: ReadonlySet<string>, now: number): Skip {
    const [tasks, bulkTasks, reasons] = [new Set<string>(), new Set<string>(), new Set<string>()];
    const laneOf = ({ key }: Gate, queue: string): string => (isBulkQueue(queue) ? `${key} in bulk` : key);
    const heldIn = ({ key }: Gate, queue: string): string => `${key} held in ${queue}`;
    for (const gate of this.#gates.values()) {
      const { met } = gate.holds;
      for (const queue of [DEFAULT_QUEUE, BULK_QUEUE]) {
        // Skipping a whole lane costs a driver less, so a hold on a mailing's queue closes the bulk lane.
        const holds = met.filter((hold) => !hold.queue || (isBulkQueue(queue) && isBulkQueue(hold.queue)));
        if (this.#mayStart(gate, queue, holds, now) > 0) continue;
        if (gate.isRouted) reasons.add(laneOf(gate, queue));
        else (isBulkQueue(queue) ? bulkTasks : tasks).add(taskKey(gate.task.name));
      }
      for (const hold of met)
        if (hold.queue && !this.#mayStart(gate, hold.queue, [hold], now)) reasons.add(heldIn(gate, hold.queue));
    }
    const passedOver = this.#passedOver && now < this.#passedOver.expiresAt ? this.#passedOver : undefined;
    if (passedOver) reasons.add(passedOver.skipReason);
    const reasonFor = (job: JobRecord): string | undefined => {
      if (passedOver?.ids.has(job.id)) return passedOver.skipReason;
      const gate = this.#gateOf(job);
      return gate && [laneOf(gate, job.queue), heldIn(gate, job.queue)].find((reason) => reasons.has(reason));
    };
    return { queues, tasks, bulkTasks, reasons, reasonFor, busyTasks: !this.#plan.allowOverlap };
  }

  /** Each task's slots are taken together, since taking any is a write. Jobs that get none join `verdicts`. */
  async #takeRateSlots(tickets: readonly Ticket[], verdicts: Verdict[]): Promise<Ticket[]> {
    const slots = new Map<Ticket, number>();
    for (const [rateLimiter, own] of groupBy(tickets, ({ gate }) => gate.rateLimiter)) {
      const { granted = 0, at = 0 } = (await rateLimiter?.take(own.map(({ claim }) => claim.job))) ?? {};
      for (const ticket of own.slice(0, granted)) slots.set(ticket, at);
    }
    return tickets.flatMap((ticket) => {
      const { claim, gate } = ticket;
      if (!gate.rateLimiter || slots.has(ticket)) return { ...ticket, slot: slots.get(ticket) };
      this.#concurrency.ended(gate, claim.job.queue);
      verdicts.push(this.#waitForRateSlot(claim, gate.rateLimiter, this.#plan.clock.now()));
      return [];
    });
  }

  #defer({ claim, gate }: Ticket, outcome: Deferred, givesUp: boolean, now: number): Verdict {
    const reason = `still refused after 5 days: ${outcome.reason}`;
    if (givesUp) return judge(claim, { ...outcome, kind: "failed", reason }, gate.task, now);
    const { errors } = withError(withoutLastError(claim.job, outcome.reason), errorOf(outcome), now);
    const verdict = putBack(claim, {
      ...reportOf(claim.job, outcome),
      errors,
      ...deferral(claim.job, outcome.code, now),
    });
    return { ...verdict, result: "retried", delivery: deliveryOf(verdict.job, gate.task, outcome) };
  }

  #waitForSetting({ claim, gate }: Ticket, outcome: NeedsSetting, now: number): Verdict {
    const { job } = claim;
    const { reason, advice } = outcome;
    const since = job.postponed?.cause === "setting" ? job.postponed.since : now;
    const hold: HoldNote = { ...routeNameOf(gate.task), reason, advice, cause: "settings", scope: "job", since };
    if (!this.#missingSettings.has(reason)) this.#plan.observer.held(hold);
    this.#missingSettings.set(reason, hold);
    // A plain run leaves such a job to the next run. A watching run has none, and tries again itself.
    if (!this.#passedOver || now >= this.#passedOver.expiresAt) {
      const expiresAt = this.#plan.watch ? now + MINUTE : Infinity;
      this.#passedOver = { skipReason: `setting ${++lastSerial}`, expiresAt, ids: new Set() };
    }
    this.#passedOver.ids.add(job.id);
    const postponed = { cause: "setting", since, advice } as const;
    const isRecorded = job.postponed?.cause === "setting" && lastError(job) === reason && !outcome.partlyDone;
    const changes = { ...reportOf(job, outcome), errors: withError(job, reason, now).errors, postponed };
    return this.#wait(claim, postponed, putBackUntil(since, now), now, isRecorded ? undefined : changes);
  }

  #waitForHold(claim: Claim, { holds }: Gate, hold: StoredHold | undefined, now: number, changes?: Changes): Verdict {
    const since = hold?.since ?? now;
    const until = hold && !holds.isWorthStaying(hold, now) ? putBackUntil(since, now) : now;
    return this.#wait(claim, { cause: "hold", since }, until, now, changes);
  }

  #waitForRateSlot(claim: Claim, rateLimiter: RateLimiter, now: number): Verdict {
    return this.#wait(claim, { cause: "rateLimit", since: now }, rateLimiter.turnAway(claim.job, now), now);
  }

  /** A job keeps its place if the driver can skip it, or if its wait is short. */
  #wait(claim: Claim, why: Postponement, until: number, now: number, changes?: Changes): Verdict {
    const isBrief = until - now <= MAX_PROBE_WAIT_MS && changes?.progress === undefined;
    if (this.#plan.capabilities.honoursSkip) return putBack(claim, changes);
    if (isBrief) return putBack(claim);
    // A refusal starts the days after which the job fails, so no later reason for waiting replaces it.
    const { postponed: earlier } = claim.job;
    const postponed = earlier?.cause === "refusal" || earlier?.cause === why.cause ? earlier : why;
    return putBack(claim, { postponed, ...changes, retryAt: until });
  }

  #counted(verdict: Verdict): Verdict {
    if (verdict.result) this.#concurrency.countResult();
    return verdict;
  }

  #markRecent(ticket: Ticket): void {
    const isAlike = ({ gate, claim }: Ticket): boolean =>
      gate === ticket.gate && claim.job.queue === ticket.claim.job.queue;
    if (!this.#recent.some(isAlike)) this.#recent.push(ticket);
  }
}

type Changes = Partial<JobRecord>;

/** A job that cannot keep its place stays away for half as long as it has waited, so that an outage is cheap. */
function putBackUntil(since: number, now: number): number {
  return now + Math.min(Math.max((now - since) / 2, MIN_PUT_BACK_MS), MAX_HOLD_WAIT_MS);
}

/** Days of the same refusal must not push other errors out of the job's record. */
function withoutLastError(job: JobRecord, message: string): JobRecord {
  return lastError(job) === message ? { ...job, errors: job.errors?.slice(0, -1) } : job;
}
