import type { Queues } from "../../model/driver.js";
import { UnsupportedError } from "../../model/errors.js";
import type { JobRecord, Rewrite } from "../../model/job.js";
import { argumentsFor, type ScriptStep, storeStep } from "./changes.js";
import { checkSizes } from "./push.js";
import type { RedisServer } from "./server.js";
import { type LocatedMember, locateMembers } from "./stored.js";

export async function replaceJob(
  server: RedisServer,
  id: string,
  queues: Queues,
  change: Rewrite,
): Promise<JobRecord | undefined> {
  // Failed jobs are the usual target, and finding them first spares a read of the whole queue.
  for (const state of ["failed", "pending", "delayed"] as const) {
    for await (const [stored] of locateMembers(server, { queues, states: [state], ids: [id] })) {
      if (stored) return swap(server, stored, change(stored.job));
    }
  }
  return undefined;
}

/** The member is taken by its exact bytes, so nothing happens if the job was claimed or changed since it was read. */
async function swap(server: RedisServer, stored: LocatedMember, job: JobRecord): Promise<JobRecord | undefined> {
  const queues = [...new Set([stored.queue, job.queue])];
  if (server.isCluster && queues.length > 1) {
    throw new UnsupportedError(
      "a Redis cluster cannot take a job from one queue to another in one step",
      "Nothing was changed. Remove the job, and add it to the other queue.",
    );
  }
  const store = storeStep(job);
  await checkSizes(server, [Buffer.byteLength(String(store[2]))]);
  const steps: ScriptStep[] = queues.length > 1 ? [["switchQueue", job.key ?? "", job.queue], store] : [store];
  const [made] = await server.onQueues<number[]>("change", queues, argumentsFor([{ ...stored, steps }]));
  return made === 1 ? job : undefined;
}
