// The fields of a job that entries and payloads both carry under their own names, with no change of unit or shape.
// To add such a field, declare it in JobRecord and give it a reader here.

import { type ChainPlace, MAX_CHAIN_STEPS } from "../model/chain.js";
import type { JobRecord, Json } from "../model/job.js";
import { isObject } from "../util/objects.js";
import { type Fields, isName, nameField, reader, textField } from "./fields.js";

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

const READERS = {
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

export type PlainFields = { -readonly [Name in keyof typeof READERS]?: JobRecord[Name] };

export const PLAIN_FIELD_NAMES = Object.keys(READERS) as (keyof PlainFields)[];

const isPlainField = (name: string): name is keyof PlainFields => Object.hasOwn(READERS, name);

export function plainFieldsOf(job: JobRecord): PlainFields {
  const fields: Fields = {};
  for (const name of PLAIN_FIELD_NAMES) if (job[name] !== undefined) fields[name] = job[name];
  return fields;
}

export function readPlainFields(source: Fields): PlainFields {
  const fields: Fields = {};
  // Most jobs have none of these, so the names that are there are fewer than those that could be.
  for (const name in source) if (isPlainField(name)) fields[name] = READERS[name](source, name);
  return fields;
}
