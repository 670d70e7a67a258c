import type { RunningAt } from "../../queue/control/running.js";
import { isoTime } from "../../util/time.js";
import { COLOUR_OF, painter } from "../output/colour.js";
import { printJson, printLines } from "../output/streams.js";
import { fieldLines, type LabelledValue, timeAndAge } from "./format.js";

export function runningFields(running: RunningAt | undefined): LabelledValue[] {
  if (!running) return [];
  const { host, pid, workerPid, startedAt, workerHasDied } = running;
  return [
    ["Host", host],
    ["PID", pid === workerPid ? String(pid) : `${pid} (the run is ${workerPid})`],
    ["Started", timeAndAge(startedAt)],
    ["Worker", workerHasDied ? "has died or lost touch, so a later run takes the job over" : undefined, "yellow"],
  ];
}

export function runningJson({ host, pid, workerPid, startedAt, workerHasDied }: RunningAt): object {
  return { host, pid, workerPid, startedAt: isoTime(startedAt), workerHasDied };
}

/** All that is known of a job that is running from a broker. */
export async function reportRunningOnly(running: RunningAt, { json }: { json?: boolean }): Promise<void> {
  const { id, taskName, queue, attempt } = running;
  if (json)
    return printJson({ id, taskName, queue, state: "running", attempts: attempt, running: runningJson(running) });
  const fields: LabelledValue[] = [
    ["ID", id],
    ["Task", taskName],
    ["Queue", queue],
    ["State", "running", COLOUR_OF.running],
    ...runningFields(running),
    ["Attempts", String(attempt)],
  ];
  await printLines(fieldLines(fields, await painter()));
}
