import type { Skip } from "../model/driver.js";
import { BULK_QUEUE, DEFAULT_QUEUE, isBulkQueue, type JobRecord } from "../model/job.js";
import type { TaskGate } from "./task-gate.js";

/** Tells a driver which jobs the gates would turn away, so that those jobs are not claimed and keep their places. */
export function jobsToSkip(
  gates: Iterable<TaskGate>,
  gateOf: (job: JobRecord) => TaskGate | undefined,
  now: number,
): Pick<Skip, "tasks" | "bulkTasks" | "reasons" | "reasonFor"> {
  const [tasks, bulkTasks, reasons] = [new Set<string>(), new Set<string>(), new Set<string>()];
  for (const gate of gates) {
    for (const queue of [DEFAULT_QUEUE, BULK_QUEUE]) {
      if (!gate.isClosed(queue, now)) continue;
      // A route's jobs are stored under the name of their task, so only their data tells them apart.
      if (gate.isRoute) reasons.add(closedRoute(gate, queue));
      else (isBulkQueue(queue) ? bulkTasks : tasks).add(gate.key);
    }
    for (const hold of gate.holds.standing) if (hold.note.refusal) reasons.add(hold.skipReason);
  }
  const reasonFor = (job: JobRecord): string | undefined => {
    const gate = gateOf(job);
    if (!gate) return undefined;
    if (reasons.has(closedRoute(gate, job.queue))) return closedRoute(gate, job.queue);
    return gate.holds.holding(job, now).find((hold) => reasons.has(hold.skipReason) && hold.skips(job))?.skipReason;
  };
  return { tasks, bulkTasks, reasons, reasonFor };
}

function closedRoute({ key }: TaskGate, queue: string): string {
  return isBulkQueue(queue) ? `${key} in bulk` : key;
}
