import type { Connection } from "../../jobs/connection/connection.js";
import { RateForecast } from "../../jobs/view/rate-waits.js";
import { dueAt, type JobRecord } from "../../model/job.js";
import { routeOf } from "../../model/route.js";
import { Notes } from "../../state/notes.js";
import { limitFor } from "../../state/rate-slots.js";

/** About when the last of these new jobs can start. Undefined unless a rate limit keeps some of them waiting. */
export async function estimateLastStart(
  connection: Connection,
  jobs: readonly JobRecord[],
): Promise<number | undefined> {
  const { tasks, capabilities } = connection;
  const last = jobs.at(-1);
  const task = last && routeOf(tasks, last);
  if (!last || !task?.policy.rateLimit) return undefined;
  const driver = await connection.driver();
  const now = Date.now();
  const limit = limitFor(last.queue, task.policy.rateLimit);
  const start = Math.max(now, dueAt(last));

  let ahead = jobs.length - 1;
  const { queues: own } = await connection.scope();
  const queues = own && [...new Set([...own, last.queue])];
  const ids = new Set(jobs.map(({ id }) => id));
  const pending = (await driver.count(queues)).reduce((sum, count) => sum + count.pending, 0);
  // The other jobs are read only if there are any.
  if (capabilities.listsWaitingJobs && pending > (start > now ? 0 : jobs.length)) {
    for await (const { job } of driver.list({ queues, states: ["pending"], skipAttachments: true }))
      if (!ids.has(job.id) && routeOf(tasks, job) === task) ahead++;
  }
  const forecast = new RateForecast(tasks, await Notes.read(driver));
  const alone = start + Math.floor((jobs.length - 1) / limit.jobs) * limit.window;
  const lastStart = Math.max(alone, forecast.nextSlotAt(task, last.queue, ahead));
  return lastStart > Math.max(start, Date.now()) ? lastStart : undefined;
}
