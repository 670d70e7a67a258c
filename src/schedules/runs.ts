// The finished runs of the schedules, from one pass over the history.

import type { Connection } from "../jobs/connection/connection.js";
import { endedSubstateOf } from "../jobs/find/substate.js";
import { hasNextStep } from "../model/chain.js";
import type { HistoryEntry } from "../model/history.js";
import { failureOf } from "../model/job.js";
import type { ReasonCode } from "../model/reason.js";
import { readSchedules } from "./overview.js";

/** One job that a schedule added, with the steps after it. `id` and `error` are those of the step that ended it. */
export interface ScheduleRun extends Pick<HistoryEntry, "id" | "state" | "finishedAt"> {
  readonly substate?: "stopped";
  readonly error?: string;
  readonly errorCode?: ReasonCode;
  /** In milliseconds: the last attempts of its steps together. Absent if the history has no start time. */
  readonly took?: number;
}

/** The latest `count` runs of each schedule, newest first. */
export async function readRuns(connection: Connection, count: number): Promise<Map<string, ScheduleRun[]>> {
  const schedules = await readSchedules(connection, true);
  const runs = new Map(schedules.map(({ name }) => [name, new Map<string, ScheduleRun | undefined>()]));
  const incomplete = new Set(runs.keys());
  const named = [...new Set(schedules.flatMap(({ queue }) => queue ?? []))];
  const queues = connection.capabilities.coversEveryQueue ? undefined : named;
  const history = named.length > 0 ? (await connection.driver()).history({ queues, containing: "scheduledBy" }) : [];
  for await (const entry of history) {
    const { id, state, scheduledBy = "", chain, startedAt, finishedAt } = entry;
    const own = runs.get(scheduledBy);
    if (!own || state === "removed") continue;
    const firstId = chain?.before[0]?.id ?? id;
    const took = startedAt === undefined ? undefined : finishedAt - startedAt;
    const run = own.get(firstId);
    if (run && state === "done" && took !== undefined) own.set(firstId, { ...run, took: (run.took ?? 0) + took });
    if (own.has(firstId)) continue;
    const failure = state === "failed" ? failureOf(entry) : undefined;
    const substate = endedSubstateOf(state, entry);
    own.set(
      firstId,
      state === "done" && hasNextStep(entry) ? undefined : { id, state, substate, finishedAt, ...failure, took },
    );
    // One run more than is wanted shows that the steps of the others have all been seen. Another may be under way.
    if (own.size > count + 1 && incomplete.delete(scheduledBy) && incomplete.size === 0) break;
  }
  return new Map([...runs].map(([name, own]) => [name, [...own.values()].filter((run) => !!run).slice(0, count)]));
}
