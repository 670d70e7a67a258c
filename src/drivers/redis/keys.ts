// A key is held while its job is stored. Laravel deletes the jobs that it runs and tells no one, so a key that has been
// held for KEY_LIFETIME is checked against its queue.
import { KEY_LIFETIME } from "../../model/history.js";
import type { JobRecord } from "../../model/job.js";
import { SECOND } from "../../util/duration.js";
import { byQueue } from "../../util/group.js";
import { applyChanges, type ScriptStep } from "./changes.js";
import { findQueues } from "./inspect.js";
import type { RedisServer } from "./server.js";
import { locateMembers } from "./stored.js";

/** As the scripts give it. jobq 0.1.0 stored neither the queue nor the time. */
type HeldKey = [key: Buffer, id: Buffer, queue: Buffer | null, checkAt: Buffer | null];

interface Holder {
  readonly key: string;
  readonly id: string;
  /** Undefined where it was not stored. */
  readonly queue: string | undefined;
}

/** Frees those of these jobs' keys whose time is up and whose job is gone. */
export async function freeAbandonedKeys(server: RedisServer, jobs: readonly JobRecord[]): Promise<void> {
  for (const [queue, group] of byQueue(jobs.filter(({ key }) => key !== undefined))) {
    const keys = group.flatMap(({ key }) => key ?? []);
    const held = await server.onQueues<HeldKey[]>("heldKeys", [queue], keys);
    await checkHolders(server, queue, held.filter(isOverdue));
  }
}

/** Deletes old history and lapsed keys. */
export async function trim(server: RedisServer, queue: string, keepHistory: number): Promise<void> {
  for (let more = 1; more; ) {
    let held: HeldKey[];
    [more, held] = await server.onQueues<[number, HeldKey[]]>("trim", [queue], [keepHistory]);
    await checkHolders(server, queue, held);
  }
}

function isOverdue([, id, , checkAt]: HeldKey): boolean {
  const addedAt = Number.parseInt(/job_([\da-f]{8})/.exec(String(id))?.[1] ?? "0", 16) * SECOND;
  return (checkAt ? Number(checkAt) * SECOND : addedAt + KEY_LIFETIME) <= Date.now();
}

/** Frees each key whose job is gone, and gives the others more time. */
async function checkHolders(server: RedisServer, queue: string, held: readonly HeldKey[]): Promise<void> {
  if (held.length === 0) return;
  const holders = held.map(
    ([key, id, home]): Holder => ({ key: String(key), id: String(id), queue: home?.toString() }),
  );
  const mayBeAnywhere = !server.isCluster && holders.some((holder) => holder.queue === undefined);
  const places = [...holders, ...(mayBeAnywhere ? await findQueues(server) : [])];
  const queues = [...new Set(places.map((place) => place.queue ?? queue))];
  const gone = new Set(holders.map(({ id }) => id));
  // Twice, because a job that a worker takes during one reading can be missed by it.
  for (let reading = 0; reading < 2 && gone.size > 0; reading++) {
    for await (const page of locateMembers(server, { queues, ids: [...gone], readOnly: true })) {
      for (const { job } of page) gone.delete(job.id);
      if (gone.size === 0) break;
    }
  }
  const steps = holders.map(
    ({ key, id }): ScriptStep => (gone.has(id) ? ["free", key, id] : ["holdUntil", key, Date.now() + KEY_LIFETIME]),
  );
  await applyChanges(server, [{ queue, place: "nowhere", member: "", steps }]);
}
