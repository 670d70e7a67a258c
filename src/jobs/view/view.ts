// One view of a job, which the command, the dashboard and the library all present. Times are Unix milliseconds.
import { type Delivery, type DeliveryInfo, type HistoryEntry, wentOut } from "../../model/history.js";
import { dueAt, type Forecast, isReturned, type JobError, type JobRecord, type JobState } from "../../model/job.js";
import { wasKilled } from "../../model/reason.js";
import { first } from "../../util/promises.js";
import type { Connection } from "../connection/connection.js";
import type { KnownTasks } from "../connection/known-tasks.js";
import { type Chain, findChain, isUnderWay } from "../find/chain.js";
import type { JobQuery } from "../find/find.js";
import { asEnded, type FoundEntry, latestEntry } from "../find/history.js";
import { lookUp } from "../find/lookup.js";
import { actionsFor, isHopeless, type JobAction } from "./actions.js";
import { withForecast } from "./forecast.js";
import type { ForecastJob } from "./rate-waits.js";

/**
 * What the state alone does not tell:
 * - `held`: a run put the job back, because of a hold or a missing setting.
 * - `retrying`: an attempt did not succeed, and there will be another.
 * - `stopped`: the job is failed only because someone killed it.
 * - `returned`: this is an old copy, which an edit of the queue's file brought back.
 */
export type Substate = "held" | "retrying" | "stopped" | "returned";

interface SharedView {
  readonly substate: Substate | undefined;
  /** That of the last attempt that did not succeed. */
  readonly error: JobError | undefined;
  /** A mail's subject and recipients, with what became of each. Another job has none of these fields. */
  readonly delivery: DeliveryInfo;
  /** The recipient whom a search found. */
  readonly matched: Delivery | undefined;
  readonly actions: readonly JobAction[];
  /** Only `viewJob` follows a job's chain. */
  readonly chain?: Chain;
}

export interface StoredView extends SharedView, Forecast {
  readonly isStored: true;
  readonly job: JobRecord;
  readonly state: JobState;
  /** The earliest that the job can start, if that is later than now. `waitOf` says why. */
  readonly startsAt: number | undefined;
  /** Set if the job has an expiry, and a retry could no longer help it. */
  readonly expiredAt: number | undefined;
}

export interface FinishedView extends SharedView {
  readonly isStored: false;
  readonly job: HistoryEntry;
  readonly state: HistoryEntry["state"];
}

/** A failed job is stored until someone removes it, and only then is it finished. */
export type JobView = StoredView | FinishedView;

export type ViewOptions = Pick<JobQuery, "queue" | "skipForecast">;

/** Throws on a broker that has no record of the job, because "there is no such job" could be wrong there. */
export async function viewJob(connection: Connection, id: string, options: ViewOptions): Promise<JobView | undefined> {
  const scope = await connection.scope(options.queue);
  let location = await lookUp(scope, id, { withAttachments: true });
  // A server's queue is read in pages, so one reading can miss a job that moves meanwhile.
  if (location.state === "unknown") location = await lookUp(scope, id, { withAttachments: true });
  const { stored, finished, gap } = location;
  let view: JobView;
  if (stored) {
    const listed = (await first(withForecast(connection, { ...options, ids: [id] }, [stored]))) ?? stored;
    const entry = stored.state === "failed" ? await latestEntry(scope, id) : undefined;
    view = withHistory(storedView(connection.tasks, listed), entry);
  } else if (finished) view = finishedView(asEnded(finished));
  else if (gap) throw gap;
  else return undefined;

  const chain = view.job.chain && (await findChain(scope, id));
  if (!chain) return view;
  // A chain can be stopped through any of its steps, and also while its present step waits.
  const mayStop = isUnderWay(chain.current) && !view.actions.includes("stop");
  return { ...view, chain, actions: mayStop ? ["stop", ...view.actions] : view.actions };
}

/** Reads nothing from the queue, so a list can afford it for every job. */
export function storedView(tasks: KnownTasks, listed: ForecastJob): StoredView {
  const { job, state, matched, rateLimitedUntil, givesUpAt } = listed;
  const mail = tasks.describeMail(job);
  return {
    isStored: true,
    job,
    state,
    substate: substateOf(listed),
    error: job.errors?.at(-1),
    delivery: mail ?? {},
    matched,
    actions: actionsFor(listed, mail !== undefined),
    startsAt: rateLimitedUntil ?? (state === "delayed" ? dueAt(job) : undefined),
    expiredAt: isHopeless(job) ? job.expiresAt : undefined,
    rateLimitedUntil,
    givesUpAt,
  };
}

export function finishedView(entry: FoundEntry): FinishedView {
  const { state, matched } = entry;
  const error = entry.errors?.at(-1);
  const substate = state === "failed" && wasKilled(error?.code) ? "stopped" : undefined;
  return { isStored: false, job: entry, state, substate, error, delivery: entry, matched, actions: [] };
}

function substateOf({ job, state }: ForecastJob): Substate | undefined {
  const cause = job.postponed?.cause;
  const error = job.errors?.at(-1);
  if (state === "pending" || state === "delayed") {
    if (cause === "hold" || cause === "setting") return "held";
    if (error && (job.attempts > 0 || cause === "refusal")) return "retrying";
  }
  if (isReturned(job)) return "returned";
  return state === "failed" && wasKilled(error?.code) ? "stopped" : undefined;
}

/** Adds what only the history knows of a failed job: the relay's last reply, and the real fate of an old copy's mail. */
function withHistory(view: StoredView, entry: HistoryEntry | undefined): StoredView {
  const delivery = { ...view.delivery, reply: entry?.reply };
  if (!isReturned(view.job)) return { ...view, delivery };
  if (entry?.createdAt === view.job.createdAt)
    return { ...view, delivery: { ...delivery, deliveries: entry.deliveries, messageId: entry.messageId } };
  // Without the job's history, only the recipients who had the mail when the copy was made are known.
  return { ...view, delivery: { ...delivery, deliveries: delivery.deliveries?.filter(wentOut), reply: undefined } };
}
