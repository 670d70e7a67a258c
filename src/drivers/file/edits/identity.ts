// Decides whether two entries are the same job. Neither the id nor the key proves that, because programs reuse ids such
// as "1", and a key passes from job to job.
import { parseData, stringifyData } from "../../../codec/json/values.js";
import type { JobRecord } from "../../../model/job.js";
import { unlessThrows } from "../../../util/errors.js";
import { isObject } from "../../../util/objects.js";

/**
 * For two entries that share an id or a key. An entry with no `createdAt` of its own gets another with each edit of the
 * file, and so is known by its content.
 */
export function isSameJob(one: JobRecord, other: JobRecord): boolean {
  return one.createdAt === other.createdAt || contentOf(one) === contentOf(other);
}

/** The same text however the data is spelled, because a program that rewrites the file has its own escapes and order. */
export function contentOf({ taskName, data }: JobRecord): string {
  return `${taskName}\n${unlessThrows(() => stringifyData(inOrder(parseData(data)))) ?? data}`;
}

/** PHP writes an empty object back as an empty list, so the two are alike here. */
function inOrder(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(inOrder);
  if (!isObject(value)) return value;
  const names = Object.keys(value).sort();
  return names.length === 0 ? [] : Object.fromEntries(names.map((name) => [name, inOrder(value[name])]));
}
