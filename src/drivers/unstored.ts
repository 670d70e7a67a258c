// The two drivers that store nothing.

import type { Capabilities } from "../model/capabilities.js";
import type { Driver } from "../model/driver.js";
import type { JobRecord } from "../model/job.js";
import type { DriverDescriptor } from "./descriptor.js";

const SYNC: Partial<Capabilities> = { storesJobs: false, sharesWithLaravel: false };
const NULL: Partial<Capabilities> = { ...SYNC, discardsJobs: true };

export const syncDescriptor: DriverDescriptor = {
  settings: {},
  capabilities: () => SYNC,
  connect: (_, host) => syncDriver(host.runAtOnce),
};

export const nullDescriptor: DriverDescriptor = { settings: {}, capabilities: () => NULL, connect: nullDriver };

/** Runs each job as it is added. `execute` rejects if the job does not succeed, and that reaches the caller. */
function syncDriver(execute: (jobs: readonly JobRecord[]) => Promise<void>): Driver {
  const notes = new Map<string, string>();
  return {
    capabilities: SYNC,
    async push(jobs) {
      await execute(jobs);
      return jobs.map(({ id }) => ({ id, added: true }));
    },
    claim: async () => [],
    extend: async (claims) => claims.map(() => false),
    settle: async (settlements) => settlements.map(() => false),
    count: async () => [],
    async *list() {},
    requeue: async () => [],
    remove: async () => [],
    async *history() {},
    readNotes: async () => new Map(notes),
    async swapNote(name, expected, next) {
      if (notes.get(name) !== expected) return false;
      if (next === undefined) notes.delete(name);
      else notes.set(name, next);
      return true;
    },
    async close() {},
  };
}

/** Discards every job. */
export function nullDriver(): Driver {
  return { ...syncDriver(async () => undefined), capabilities: NULL };
}
