// What earlier releases stored in Redis: a key could be held with neither its job's queue nor a time to check on it.
import { DONE_KEY_TTL_MS } from "../../model/history.js";
import { SECOND } from "../../util/duration.js";
import { findQueues, type RedisServer } from "./server.js";

/** When to check on a key that has no time. The job's id says when the job was added. */
export function checkTimeFromId(id: string): number {
  return Number.parseInt(/job_([\da-f]{8})/.exec(id)?.[1] ?? "0", 16) * SECOND + DONE_KEY_TTL_MS;
}

/** The queues that may have the jobs of these keys. A key with no queue may be any queue's, except on a cluster. */
export async function queuesOfHolders(
  server: RedisServer,
  foundIn: string,
  holders: readonly { readonly queue: string | undefined }[],
): Promise<string[]> {
  const mayBeAnywhere = !server.isCluster && holders.some(({ queue }) => queue === undefined);
  const places = [...holders, ...(mayBeAnywhere ? await findQueues(server) : [])];
  return [...new Set(places.map(({ queue }) => queue ?? foundIn))];
}
