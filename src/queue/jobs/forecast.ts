// Stored jobs, each with the time until which it waits for a rate limit.
import { reachable } from "../../drivers/capabilities.js";
import { SharedState } from "../../worker/notes.js";
import { type ForecastJob, RateForecast, routeOf } from "../status/rate-waits.js";
import type { Connection } from "../wiring/connection.js";
import { findJobs, type JobQuery } from "./find.js";

export async function* withForecast(connection: Connection, query: JobQuery): AsyncGenerator<ForecastJob> {
  const { tasks } = connection;
  const scope = await connection.scope(query.queue);
  // A forecast would have to read every job that the offset or the search is there to pass over.
  if (query.skipForecast || query.offset || query.search !== undefined) return yield* findJobs(scope, query);
  const forecast = new RateForecast(tasks, await new SharedState(scope.driver).refresh());
  // Only these filters can hide jobs that are ahead of a listed job, in the line for the same rate limit.
  if ((query.ids ?? query.olderThan ?? query.mailing) === undefined) {
    for await (const listed of findJobs(scope, query)) yield forecast.next(listed);
    return;
  }
  let times: Map<string, number | undefined> | undefined;
  const readLine = async (): Promise<Map<string, number | undefined>> => {
    const found = new Map<string, number | undefined>();
    const wanted = query.ids && new Set(query.ids);
    for await (const listed of reachable(findJobs(scope, { state: "pending", skipAttachments: true }))) {
      const { rateLimitedUntil } = forecast.next(listed);
      if (wanted?.has(listed.job.id) ?? true) found.set(listed.job.id, rateLimitedUntil);
      if (found.size === wanted?.size) break;
    }
    return found;
  };
  for await (const listed of findJobs(scope, query)) {
    if (listed.state === "pending" && routeOf(tasks, listed.job)?.policy.rateLimit) {
      times ??= await readLine();
      yield { ...listed, rateLimitedUntil: times.get(listed.job.id) };
    } else {
      yield forecast.next(listed);
    }
  }
}
