import type { PushOptions, PushResult } from "../model/driver.js";
import { type JobRecord, keyToTake } from "../model/job.js";

/** Which of a batch's jobs a `push` stores. A job that gets in keeps out the later ones with its key or its id. */
export function admit(
  jobs: readonly JobRecord[],
  { skipStored, takeKeyFrom }: PushOptions,
  store: { hasId(id: string): boolean; holderOf(key: string): string | undefined },
): PushResult[] {
  const [ids, holders] = [new Set<string>(), new Map<string, string>()];
  return jobs.map((job) => {
    const [id, key] = [job.id, keyToTake(job)];
    if (skipStored && (ids.has(id) || store.hasId(id))) return { id, added: false };
    if (key !== undefined) {
      const holder = holders.get(key) ?? store.holderOf(key) ?? id;
      if (holder !== id && holder !== takeKeyFrom) return { id: holder, added: false };
      holders.set(key, id);
    }
    if (skipStored) ids.add(id);
    return { id, added: true };
  });
}
