// Readers for the fields of entries and payloads, which people and other programs write.
// Each gives undefined for a field that is absent or null, and names a field that is wrong.

import { MAX_CHAIN_STEPS } from "../model/chain.js";
import {
  type ChainPlace,
  JOB_STATES,
  type JobRecord,
  type Json,
  POSTPONEMENT_CAUSES,
  type Postponement,
  TIMELINE_EVENTS,
  type TimelineEvent,
} from "../model/job.js";
import { MAX_JOB_BYTES, MAX_NAME_LENGTH, MAX_NESTING, megabytes } from "../model/limits.js";
import { asReasonCode } from "../model/reason.js";
import { readDuration, SECOND } from "../util/duration.js";
import { InputError } from "../util/errors.js";
import { isObject } from "../util/objects.js";
import { isoTime, readTime } from "../util/time.js";
import { compact, nestingOf } from "./json/scan.js";
import type { StoredError } from "./old-data/jobs.js";

export type Fields = Record<string, unknown>;
type FieldReader<T> = (fields: Fields, name: string) => T | undefined;

/** The end of the year 9999. */
export const LAST_UNIX_SECOND = 253_402_300_799;

export function reader<T>(expected: string, read: (value: unknown) => T | undefined): FieldReader<T> {
  return (fields, name) => {
    const value = fields[name];
    if (value === undefined || value === null) return undefined;
    const result = read(value);
    if (result === undefined) throw new InputError(`"${name}" must be ${expected}`);
    return result;
  };
}

export function isName(value: unknown): value is string {
  return typeof value === "string" && value.trim() !== "" && value.length <= MAX_NAME_LENGTH;
}

/** Commas separate the names in `--queue`, and `*` stands for every queue. */
export function isQueueName(value: unknown): value is string {
  return isName(value) && /^[^\s,*\p{Cc}]+$/u.test(value);
}

export function asTime(value: unknown): number | undefined {
  if (typeof value === "string") return readTime(value);
  if (typeof value !== "number" || value < 0 || value > LAST_UNIX_SECOND * SECOND) return undefined;
  // As seconds, a greater number would be after the year 9999.
  return Math.round(value > LAST_UNIX_SECOND ? value : value * SECOND);
}

/** A time as `timeField` reads it back: milliseconds, unless they are so few that they would pass for seconds. */
export function writeTime(at: number | undefined): number | string | undefined {
  return at === undefined || at > LAST_UNIX_SECOND ? at : isoTime(at);
}

/** Whether this is a time exactly as jobq writes it. */
export function isIsoTime(value: unknown): value is string {
  return typeof value === "string" && new Date(value).toJSON() === value;
}

function allOrNone<T>(items: (T | undefined)[]): T[] | undefined {
  return items.includes(undefined) ? undefined : (items as T[]);
}

export const textField = reader("text", (value) => (typeof value === "string" ? value : undefined));

export const nameField = reader(`text of 1 to ${MAX_NAME_LENGTH} characters`, (value) => {
  const name = Number.isSafeInteger(value) ? String(value) : value;
  return isName(name) ? name : undefined;
});

export const queueField = reader("a name with no spaces, commas or asterisks", (value) =>
  isQueueName(value) ? value : undefined,
);

export const countField = reader("a whole number", (value) => {
  const count = typeof value === "string" && /^\d+$/.test(value) ? Number(value) : value;
  return Number.isSafeInteger(count) && (count as number) >= 0 ? (count as number) : undefined;
});

export const stateField = reader(`one of ${JOB_STATES.join(", ")}`, (value) =>
  JOB_STATES.find((state) => state === value),
);

export const timeField = reader("an ISO 8601 time such as 2027-04-03T09:00:00Z", asTime);

export const durationField = reader("a duration such as 90 or 10m", readDuration);

/** Laravel writes its list as one string: "1,5,10". */
export const backoffField = reader("a duration or a list of them", (value) => {
  const waits: unknown[] = typeof value === "string" ? value.split(",") : [value].flat();
  return waits.length > 0 ? allOrNone(waits.map(readDuration)) : undefined;
});

export const errorsField = reader('a list of { "at", "message" }', (value) => {
  const asError = (item: unknown): StoredError | undefined => {
    if (!isObject(item) || typeof item.message !== "string") return undefined;
    const at = asTime(item.at);
    if (at === undefined) return undefined;
    const { message, code, killRequest } = item;
    if (code === undefined) return { at, message };
    return { at, message, code: asReasonCode(code), ...(typeof killRequest === "string" && { killRequest }) };
  };
  return Array.isArray(value) ? allOrNone(value.map(asError)) : undefined;
});

/** Undefined for any other value, since a user's file may have a "timeline" of its own. */
export function asTimeline(value: unknown): TimelineEvent[] | undefined {
  const isCorrection = (item: unknown): boolean =>
    isObject(item) && Array.isArray(item.to) && [item.address, ...item.to].every((text) => typeof text === "string");
  const asEvent = (item: unknown): TimelineEvent | undefined => {
    if (!isObject(item)) return undefined;
    const { corrections = [] } = item;
    const [at, event] = [asTime(item.at), TIMELINE_EVENTS.find((known) => known === item.event)];
    const isWhole = at !== undefined && event && Array.isArray(corrections) && corrections.every(isCorrection);
    return isWhole ? { ...item, at, event } : undefined;
  };
  return Array.isArray(value) && value.length > 0 ? allOrNone(value.map(asEvent)) : undefined;
}

export const postponedField = reader('{ "cause", "since" }', (value): Postponement | undefined => {
  if (!isObject(value)) return undefined;
  const cause = POSTPONEMENT_CAUSES.find((known) => known === value.cause);
  const since = asTime(value.since);
  if (cause === undefined || since === undefined) return undefined;
  if (cause === "refusal") return { cause, since, tries: countField(value, "tries"), code: countField(value, "code") };
  return cause === "setting" ? { cause, since, advice: textField(value, "advice") } : { cause, since };
});

/** `key` is a timed one if `keyUntil` is there too. These two go after the plain fields, whose `key` they replace. */
export function timedKeyFields({ timedKey }: JobRecord): { key: string; keyUntil: string } | undefined {
  return timedKey && { key: timedKey.name, keyUntil: isoTime(timedKey.until) };
}

/** Undefined for any other `keyUntil`, since a user's file may have one of its own. */
export function readTimedKey({ key, keyUntil }: Fields): Pick<JobRecord, "key" | "timedKey"> | undefined {
  if (!isName(key) || !isIsoTime(keyUntil)) return undefined;
  return { key: undefined, timedKey: { name: key, until: Date.parse(keyUntil) } };
}

export function unknownFields(members: Map<string, string>, known: Pick<Set<string>, "has">): JobRecord["extra"] {
  const extra: [string, string][] = [];
  for (const [name, json] of members) if (!known.has(name)) extra.push([name, compact(json)]);
  return extra.length > 0 ? extra : undefined;
}

/** Returns the data, unless it is past the limits on one job. */
export function checkLimits(json: string): string {
  // A UTF-16 unit is at most three bytes, which spares most jobs the count.
  if (json.length * 3 > MAX_JOB_BYTES && Buffer.byteLength(json) > MAX_JOB_BYTES) {
    throw new InputError(
      `the job is ${megabytes(Buffer.byteLength(json))}, and the limit is ${megabytes(MAX_JOB_BYTES)}`,
      "Keep large content in a file, and queue its path or a link.",
    );
  }
  if (nestingOf(json) > MAX_NESTING) throw new InputError(`the data is nested more than ${MAX_NESTING} levels deep`);
  return json;
}

const isDoneStep = (step: unknown): step is ChainPlace["before"][number] =>
  isObject(step) && typeof step.id === "string" && isName(step.taskName);

const chainField = reader(
  `{ "before": [{ "id", "taskName" }], "next": [task names] }, of at most ${MAX_CHAIN_STEPS} steps`,
  (value): ChainPlace | undefined => {
    if (!isObject(value)) return undefined;
    const { before = [], next = [], ...unknown } = value;
    if (!Array.isArray(before) || !Array.isArray(next) || Object.keys(unknown).length > 0) return undefined;
    if (before.length + next.length >= MAX_CHAIN_STEPS) return undefined;
    return before.every(isDoneStep) && next.every(isName) ? { before, next } : undefined;
  },
);

/**
 * The fields of a job that entries and payloads both carry under their own names, with no change of unit or shape.
 * To add such a field, declare it in JobRecord and give it a reader here.
 */
const PLAIN_FIELD_READERS = {
  key: nameField,
  mailing: (fields, name) => (isName(fields[name]) ? fields[name] : undefined),
  scheduledBy: nameField,
  chain: chainField,
  output: textField,
  logHosts: reader("a list of host names", (value) =>
    Array.isArray(value) && value.every(isName) ? value : undefined,
  ),
  progress: (fields, name) => fields[name] as Json | undefined,
} satisfies { [Name in keyof JobRecord]?: (fields: Fields, name: string) => JobRecord[Name] };

export type PlainFields = { -readonly [Name in keyof typeof PLAIN_FIELD_READERS]?: JobRecord[Name] };

export const PLAIN_FIELD_NAMES = Object.keys(PLAIN_FIELD_READERS) as (keyof PlainFields)[];

export function plainFieldsOf(job: JobRecord): PlainFields {
  const fields: Fields = {};
  for (const name of PLAIN_FIELD_NAMES) if (job[name] !== undefined) fields[name] = job[name];
  return fields;
}

export function readPlainFields(source: Fields): PlainFields {
  const fields: Fields = {};
  for (const name of PLAIN_FIELD_NAMES) if (name in source) fields[name] = PLAIN_FIELD_READERS[name](source, name);
  return fields;
}
