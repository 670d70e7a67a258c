import type { PushOptions, PushResult } from "../../../model/driver.js";
import { InputError } from "../../../model/errors.js";
import type { JobRecord } from "../../../model/job.js";
import { MEGABYTE, megabytes } from "../../../model/limits.js";
import { admit } from "../../admit.js";
import { runAll } from "../connection/database.js";
import { lockKeys, takeKeys } from "../ledger/keys.js";
import type { Sql } from "../sql.js";
import type { SqlStore } from "../store.js";
import { announcing } from "../watch.js";
import { insertFailed } from "./failed.js";
import { insertJobs, payloadOf } from "./rows.js";
import { storedIds } from "./scan.js";

export async function push(
  store: SqlStore,
  jobs: readonly JobRecord[],
  options: PushOptions = {},
): Promise<PushResult[]> {
  for (const job of jobs) checkSize(store, job);
  const keys = jobs.flatMap(({ key }) => key ?? []);
  if (keys.length === 0 && !options.skipStored) {
    await store.database.write(insert(store, jobs));
    return jobs.map(({ id }) => ({ id, added: true }));
  }
  const ids = options.skipStored ? jobs.map(({ id }) => id) : [];
  const stored = await storedIds(store, store.database, ids);
  return store.database.transaction(async (session) => {
    const holders = await lockKeys(store, session, keys);
    const results = admit(jobs, options, { hasId: (id) => stored.has(id), holderOf: (key) => holders.get(key) });
    const added = jobs.filter((_, index) => results[index]?.added);
    await runAll(session, [...takeKeys(store, added), ...insert(store, added)]);
    return results;
  });
}

function insert(store: SqlStore, jobs: readonly JobRecord[]): Sql[] {
  const waiting = jobs.filter(({ failedAt }) => failedAt === undefined);
  const failed = jobs.filter(({ failedAt }) => failedAt !== undefined);
  const queues = waiting.map(({ queue }) => queue);
  return [...announcing(store, queues, insertJobs(store, waiting)), ...insertFailed(store, failed)];
}

/** Leaves room for the errors and the output that the payload gains when the job fails. */
export function checkSize(store: SqlStore, job: JobRecord): void {
  const { largestStatement } = store.schema;
  if (largestStatement === Number.POSITIVE_INFINITY) return;
  const limit = largestStatement - Math.min(MEGABYTE / 4, largestStatement / 2);
  const bytes = Buffer.byteLength(payloadOf(store, job));
  if (bytes <= limit) return;
  throw new InputError(
    `the job is ${megabytes(bytes)}, and ${store.dialect.label} takes at most ${megabytes(limit)}`,
    "Nothing was added. Raise the server's max_allowed_packet, or keep large content in a file and queue its path.",
  );
}
