import type { PushOptions, PushResult } from "../../model/driver.js";
import { InputError, UnsupportedError } from "../../model/errors.js";
import { KEY_LIFETIME } from "../../model/history.js";
import type { JobRecord } from "../../model/job.js";
import { MEGABYTE, megabytes } from "../../model/limits.js";
import { storeStep } from "./changes.js";
import { freeAbandonedKeys } from "./keys.js";
import type { RedisServer } from "./server.js";
import { locateMembers } from "./stored.js";

/** A batch is one command, which has to fit in a string here and in the server's query buffer. */
const MAX_BATCH_BYTES = 400 * MEGABYTE;

export async function pushJobs(
  server: RedisServer,
  jobs: readonly JobRecord[],
  options?: PushOptions,
): Promise<PushResult[]> {
  if (jobs.length === 0) return [];
  const queues = [...new Set(jobs.map(({ queue }) => queue))];
  if (server.isCluster && queues.length > 1) {
    throw new UnsupportedError(
      "a Redis cluster cannot add to several queues in one step",
      "Nothing was added. Add each queue's jobs separately.",
    );
  }
  const skipped = options?.skipStored ? await findStored(server, jobs, queues) : [];
  const fresh = jobs.filter((_, at) => !skipped[at]).map((job) => ({ job, step: storeStep(job) }));
  await checkSizes(
    server,
    fresh.map(({ step }) => Buffer.byteLength(String(step[2]))),
  );
  const args = fresh.flatMap(({ job, step }) => [queues.indexOf(job.queue) + 1, job.key ?? "", job.id, ...step]);
  await freeAbandonedKeys(server, jobs);
  const reply = await server.onQueues<Buffer[]>("push", queues, [
    Date.now() + KEY_LIFETIME,
    options?.takeKeyFrom ?? "",
    ...queues,
    ...args,
  ]);
  const rivals = reply.values();
  return jobs.map(({ id }, at) => {
    const rival = skipped[at] ? id : rivals.next().value?.toString();
    return { id: rival || id, added: !rival };
  });
}

/** Redis hangs up on a command that is too large, which would pass for a server that is down. */
export async function checkSizes(server: RedisServer, sizes: readonly number[]): Promise<void> {
  if (sizes.reduce((sum, size) => sum + size, 0) > MAX_BATCH_BYTES) {
    throw new InputError(
      `the jobs come to more than ${megabytes(MAX_BATCH_BYTES)}, the most that can be added to Redis in one step`,
      "Nothing was added. Split them into smaller batches.",
    );
  }
  const largest = sizes.reduce((most, size) => Math.max(most, size), 0);
  // No server can be set to take less than a megabyte.
  const limit = largest > MEGABYTE ? await server.argumentLimit() : MEGABYTE;
  if (largest > limit) {
    throw new InputError(
      `the job is ${megabytes(largest)}, and this Redis server takes ${megabytes(limit)}`,
      "Nothing was added. Queue a path or a link to the content, or raise the server's proto-max-bulk-len.",
    );
  }
}

/** For each job, whether its id is stored already, or comes earlier in the batch. */
async function findStored(server: RedisServer, jobs: readonly JobRecord[], queues: string[]): Promise<boolean[]> {
  const known = new Set<string>();
  for await (const page of locateMembers(server, { queues, ids: jobs.map(({ id }) => id) })) {
    for (const { job } of page) known.add(job.id);
  }
  return jobs.map(({ id }) => {
    const isKnown = known.has(id);
    known.add(id);
    return isKnown;
  });
}
