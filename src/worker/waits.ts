import type { Claim } from "../model/driver.js";
import { type JobRecord, lastError, MAX_HOLD_WAIT_MS, type Postponement, withError } from "../model/job.js";
import { routeNameOf } from "../model/route.js";
import type { Deferred, NeedsSetting } from "../model/task.js";
import type { HoldNote, StoredHold } from "../state/holds.js";
import { MINUTE } from "../util/duration.js";
import type { Gate } from "./gates.js";
import type { RateLimiter } from "./rate-limiter.js";
import type { RunPlan } from "./run.js";
import { deferral, MAX_PROBE_WAIT_MS } from "./task-holds.js";
import { deliveryOf, errorOf, judge, MIN_PUT_BACK_MS, putBack, reportOf, type Verdict } from "./verdict.js";

type Changes = Partial<JobRecord>;

/** The jobs that lack a setting. They stay due, and a run passes over them until it `expiresAt`. */
export interface PassedOver {
  readonly skipReason: string;
  readonly expiresAt: number;
  readonly ids: Set<string>;
}

/** Runs in one process share their driver, which must tell their reasons for skipping apart. */
let lastSerial = 0;

/** The verdicts on jobs that have to wait: for how long each is put back, and what its record says of the reason. */
export class Waits {
  readonly #plan: RunPlan;
  /** By reason. */
  readonly #missingSettings = new Map<string, HoldNote>();
  #passedOver: PassedOver | undefined;

  constructor(plan: RunPlan) {
    this.#plan = plan;
  }

  /** One hold for each setting that jobs of this run have lacked. */
  get holds(): HoldNote[] {
    return [...this.#missingSettings.values()];
  }

  passedOver(now: number): PassedOver | undefined {
    return this.#passedOver && now < this.#passedOver.expiresAt ? this.#passedOver : undefined;
  }

  settingsChanged(): void {
    this.#missingSettings.clear();
    this.#passedOver = undefined;
  }

  forPause(claim: Claim, since: number, now: number): Verdict {
    return this.#wait(claim, { cause: "hold", since }, now + MIN_PUT_BACK_MS, now);
  }

  afterRefusal(claim: Claim, gate: Gate, outcome: Deferred, givesUp: boolean, now: number): Verdict {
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

  forSetting(claim: Claim, gate: Gate, outcome: NeedsSetting, now: number): Verdict {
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

  forHold(claim: Claim, { holds }: Gate, hold: StoredHold | undefined, now: number, changes?: Changes): Verdict {
    const since = hold?.since ?? now;
    const until = hold && !holds.isWorthStaying(hold, now) ? putBackUntil(since, now) : now;
    return this.#wait(claim, { cause: "hold", since }, until, now, changes);
  }

  forRateSlot(claim: Claim, rateLimiter: RateLimiter, now: number): Verdict {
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
}

/** A job that cannot keep its place stays away for half as long as it has waited, so that an outage is cheap. */
function putBackUntil(since: number, now: number): number {
  return now + Math.min(Math.max((now - since) / 2, MIN_PUT_BACK_MS), MAX_HOLD_WAIT_MS);
}

/** Days of the same refusal must not push other errors out of the job's record. */
function withoutLastError(job: JobRecord, message: string): JobRecord {
  return lastError(job) === message ? { ...job, errors: job.errors?.slice(0, -1) } : job;
}
