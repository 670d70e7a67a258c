// Asks the questions of `Admission` ahead of a claim, so that a driver can skip the jobs that would only be put back.
import type { Skip } from "../model/driver.js";
import type { JobRecord } from "../model/job.js";
import { BULK_QUEUE, DEFAULT_QUEUE, isBulkQueue } from "../model/queues.js";
import { taskKey } from "../model/task-name.js";
import type { StoredHold } from "../state/holds.js";
import type { Gate, Gates } from "./gates.js";
import type { PassedOver } from "./waits.js";

/** Whether a job at this gate, in this queue and under these holds, would start now. */
type MayStart = (gate: Gate, queue: string, holds: readonly StoredHold[]) => boolean;

/** A hold's jobs are skipped only once the run has met one of them, because that is how it learns that any wait. */
export function jobsToSkip(
  gates: Gates,
  passedOver: PassedOver | undefined,
  mayStart: MayStart,
): Omit<Skip, "queues" | "busyTasks"> {
  const tasks = new Set<string>();
  const bulkTasks = new Set<string>();
  const reasons = new Set<string>();
  for (const gate of gates.all) {
    const { met } = gate.holds;
    for (const queue of [DEFAULT_QUEUE, BULK_QUEUE]) {
      // Skipping a whole lane costs a driver less, so a hold on a mailing's queue closes the bulk lane.
      const holds = met.filter((hold) => !hold.queue || (isBulkQueue(queue) && isBulkQueue(hold.queue)));
      if (mayStart(gate, queue, holds)) continue;
      if (gate.isRouted) reasons.add(laneOf(gate, queue));
      else (isBulkQueue(queue) ? bulkTasks : tasks).add(taskKey(gate.task.name));
    }
    for (const hold of met)
      if (hold.queue && !mayStart(gate, hold.queue, [hold])) reasons.add(heldIn(gate, hold.queue));
  }
  if (passedOver) reasons.add(passedOver.skipReason);
  const reasonFor = (job: JobRecord): string | undefined => {
    if (passedOver?.ids.has(job.id)) return passedOver.skipReason;
    const gate = gates.find(job);
    return gate && [laneOf(gate, job.queue), heldIn(gate, job.queue)].find((reason) => reasons.has(reason));
  };
  return { tasks, bulkTasks, reasons, reasonFor };
}

function laneOf({ key }: Gate, queue: string): string {
  return isBulkQueue(queue) ? `${key} in bulk` : key;
}

function heldIn({ key }: Gate, queue: string): string {
  return `${key} held in ${queue}`;
}
