import type { QueueState } from "../state.js";
import type { Moment } from "./scan.js";

/** Enough for every question that one page of a dashboard asks. */
const MOST_ANSWERS = 24;

interface Kept {
  readonly version: string;
  readonly from: number;
  /** When the next delayed job becomes due. It is found only once a question is repeated. */
  until?: number;
  readonly answers: Map<string, unknown>;
}

const kept = new WeakMap<QueueState, Kept>();

/**
 * An answer that takes a pass over the whole table. It is worked out again only once some job is in another state:
 * because the job was changed, became due, or is no longer among the `running` rows.
 */
export function remembered<Answer>(
  state: QueueState,
  { now, running }: Moment,
  question: unknown,
  workOut: () => Answer,
): Answer {
  const version = `${state.revision} ${[...running]}`;
  let last = kept.get(state);
  if (last?.version === version) last.until ??= nextDueAt(state, last.from);
  if (last?.version !== version || now < last.from || now >= (last.until ?? 0) || last.answers.size > MOST_ANSWERS) {
    last = { version, from: now, answers: new Map() };
    kept.set(state, last);
  }
  const key = JSON.stringify(question);
  if (!last.answers.has(key)) last.answers.set(key, workOut());
  return last.answers.get(key) as Answer;
}

function nextDueAt({ table }: QueueState, after: number): number {
  let next = Number.POSITIVE_INFINITY;
  const times = table.columns.dueAt.subarray(0, table.rows);
  for (let row = 0; row < times.length; row++) {
    const dueAt = times[row] as number;
    if (dueAt > after && dueAt < next) next = dueAt;
  }
  return next;
}
