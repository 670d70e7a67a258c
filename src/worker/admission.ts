import { isSerializedPhp } from "../codec/payload.js";
import type { Claim, ClaimRequest } from "../model/driver.js";
import { hasExpired, taskKey } from "../model/job.js";
import { attemptsAllowed, type RateLimit } from "../model/policy.js";
import type { Outcome, Task } from "../model/task.js";
import { isoTime } from "../util/time.js";
import { Holds, RESTART_TO_RELOAD } from "./holds.js";
import { RateLimiter } from "./rate-limiter.js";
import type { RunPlan } from "./run.js";
import { EVERY_QUEUE, type HoldNote, type SharedState } from "./shared-state.js";
import { handBack, judge, postpone, refuse, type Verdict } from "./verdict.js";

/** A claimed job that may run. */
export interface Ticket {
  readonly claim: Claim;
  readonly task: Task;
  /** The date of the rate slot that it took. */
  slot?: number;
}

let runsStarted = 0;

/** Decides what to ask the driver for, and which of the jobs that come may run: pauses, holds and rate limits. */
export class Admission {
  readonly #plan: RunPlan;
  readonly #notes: SharedState;
  readonly #holds: Holds;
  readonly #run = ++runsStarted;
  readonly #paces = new Map<Task, RateLimiter>();
  /** Queues in which a job was found that only Laravel can run. */
  readonly #laravelQueues = new Map<string, HoldNote>();

  constructor(plan: RunPlan, notes: SharedState) {
    this.#plan = plan;
    this.#notes = notes;
    this.#holds = new Holds(notes, plan);
  }

  get holds(): HoldNote[] {
    return [...this.#laravelQueues.values(), ...this.#holds.standing];
  }

  /** Whether no queue is left that this run could ever take from. */
  get isShutOut(): boolean {
    return this.#plan.queues?.every((queue) => this.#laravelQueues.has(queue)) ?? false;
  }

  get hasNews(): boolean {
    return this.#holds.hasNews || [...this.#paces.values()].some((pace) => pace.hasRefunds);
  }

  /** Undefined when there is no queue to take from now. */
  request(limit: number): ClaimRequest | undefined {
    const { queues: wanted, enter, allowOverlap } = this.#plan;
    const closed = new Set([...this.#notes.all("pause").keys(), ...this.#laravelQueues.keys()]);
    if (closed.has(EVERY_QUEUE)) return undefined;
    const open = wanted?.filter((queue) => !closed.has(queue));
    const queues = open && enter ? enter(open) : open;
    if (queues?.length === 0) return undefined;
    const now = Date.now();
    const tasks = new Set(this.#holds.skippedTasks(now));
    for (const [task, pace] of this.#paces) if (pace.blockedUntil > now) tasks.add(taskKey(task.name));
    return {
      queues,
      limit,
      run: this.#run,
      skip: { queues: closed, tasks, jobs: this.#holds.skippedJobs, busyTasks: !allowOverlap },
    };
  }

  /** When the next rate slot frees, if the run should stay for it. */
  nextSlotAt(): number | undefined {
    const awaited = [...this.#paces.values()].filter((pace) => pace.isWorthWaiting(Date.now()));
    return awaited.length > 0 ? Math.min(...awaited.map((pace) => pace.blockedUntil)) : undefined;
  }

  /** Sorts claims into those that run now, of which there may be `room`, and those whose fate is already decided. */
  async admit(claims: readonly Claim[], room: number): Promise<{ tickets: Ticket[]; verdicts: Verdict[] }> {
    const verdicts: Verdict[] = [];
    const tickets: Ticket[] = [];
    for (const claim of claims) {
      const ticket = this.#inspect(claim);
      if (!("task" in ticket)) {
        verdicts.push(ticket);
        continue;
      }
      const { task } = ticket;
      const heldUntil = this.#holds.concerns(task) ? await this.#holds.putBackUntil(task, claim.job.id) : undefined;
      const pace = this.#paces.get(task);
      if (heldUntil !== undefined) verdicts.push(postpone(claim, heldUntil));
      else if (pace && pace.blockedUntil > Date.now()) verdicts.push(postpone(claim, pace.turnAway(claim.job.id)));
      else if (tickets.length < room) tickets.push(ticket);
      else verdicts.push(handBack(claim));
    }
    for (const task of new Set(tickets.map((ticket) => ticket.task))) {
      if (task.policy.rateLimit) verdicts.push(...(await this.#pace(task, task.policy.rateLimit, tickets)));
    }
    return { tickets: tickets.filter(({ task, slot }) => !task.policy.rateLimit || slot !== undefined), verdicts };
  }

  conclude({ claim, task, slot }: Ticket, outcome: Outcome): Verdict {
    if (slot !== undefined) this.#paces.get(task)?.ended(slot, outcome.kind !== "hold" || outcome.partlyDone === true);
    if (outcome.kind !== "hold") {
      this.#holds.passed(task, claim.job.id);
      return judge(claim, outcome, task.policy);
    }
    return postpone(claim, this.#holds.raise(task, claim.job.id, outcome), outcome);
  }

  /** Writes what other processes need to know. */
  async publish(atRest: boolean): Promise<void> {
    await this.#holds.publish(atRest);
    for (const pace of this.#paces.values()) if (pace.hasRefunds) await pace.publishRefunds();
  }

  async leave(): Promise<void> {
    for (const pace of this.#paces.values()) await pace.leave();
  }

  #inspect(claim: Claim): Ticket | Verdict {
    const { job } = claim;
    if (job.failedAt !== undefined) return refuse(claim);
    if (isSerializedPhp(job) && !this.#plan.driver.spansQueues) return this.#leaveToLaravel(claim);
    const { tasks, watch } = this.#plan;
    const task = tasks.find(job.taskName);
    if (hasExpired(job, Date.now())) return refuse(claim, `expired at ${isoTime(job.expiresAt ?? 0)}`, task);
    if (task === undefined)
      return refuse(claim, tasks.whyUnknown(job.taskName) + (watch ? `; ${RESTART_TO_RELOAD}` : ""));
    if (job.attempts <= attemptsAllowed(job, task.policy)) return { claim, task };
    return refuse(claim, "out of attempts: the worker stopped during the last one, or the limit was lowered", task);
  }

  #leaveToLaravel(claim: Claim): Verdict {
    const { queue, taskName } = claim.job;
    if (!this.#laravelQueues.has(queue)) {
      const hold: HoldNote = {
        task: taskName,
        reason: `the queue "${queue}" holds a serialized PHP job, which needs Laravel's worker`,
        advice:
          'The job was put back unharmed. Give jobq a queue of its own, with "queue" in the connection\'s settings.',
        cause: "settings",
        scope: "task",
        since: Date.now(),
      };
      this.#laravelQueues.set(queue, hold);
      this.#plan.observer.held(hold);
    }
    return handBack(claim);
  }

  /** Gives a slot to each of the task's tickets that can have one, and returns the verdicts of the rest. */
  async #pace(task: Task, limit: RateLimit, all: readonly Ticket[]): Promise<Verdict[]> {
    const pace = this.#paces.get(task) ?? new RateLimiter(this.#notes, taskKey(task.name), limit, this.#plan.queues);
    this.#paces.set(task, pace);
    const tickets = all.filter((ticket) => ticket.task === task);
    const { granted, at } = await pace.take(
      tickets.map(({ claim }) => claim.job.id),
      this.#plan.deadline,
    );
    for (const ticket of tickets.slice(0, granted)) ticket.slot = at;
    return tickets.slice(granted).map(({ claim }) => postpone(claim, pace.turnAway(claim.job.id)));
  }
}
