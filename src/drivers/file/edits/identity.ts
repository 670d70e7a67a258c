// When two entries are the same job. Programs reuse ids such as "1", and a key passes from job to job, so neither tells.
import type { JobRecord } from "../../../model/job.js";

/**
 * For two entries that share an id or a key. An entry with no `createdAt` of its own gets another with each edit of the
 * file, and so is known by its content.
 */
export function isSameJob(one: JobRecord, other: JobRecord): boolean {
  return one.createdAt === other.createdAt || contentOf(one) === contentOf(other);
}

export function contentOf({ taskName, data }: JobRecord): string {
  return `${taskName}\n${data}`;
}
