// `locate` and `removeLocated` on any driver. Where a driver lacks them, its ids are unique and serve as spots.
import type { Driver, JobFilter, Located, Queues } from "../model/driver.js";

export async function* locate(driver: Driver, filter: JobFilter): AsyncIterable<Located> {
  if (driver.locate) yield* driver.locate(filter);
  else for await (const listed of driver.list(filter)) yield { ...listed, spot: listed.job.id };
}

export async function removeLocated(driver: Driver, jobs: readonly Located[], queues: Queues): Promise<Located[]> {
  if (driver.removeLocated) return driver.removeLocated(jobs);
  const ids = jobs.map(({ job }) => job.id);
  const removed = new Set(await driver.remove(ids, queues));
  return jobs.filter(({ job }) => removed.has(job.id));
}
