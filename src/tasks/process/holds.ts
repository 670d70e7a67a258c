import { messageOf } from "../../model/errors.js";
import type { Hold } from "../../model/task.js";

/** Holds the task's jobs when no process at all can be started, which is not the fault of any job. */
export function spawnFailureHold(error: unknown): Hold {
  return {
    kind: "hold",
    cause: "unavailable",
    reason: `cannot start a process: ${messageOf(error)}`,
    advice: "Check that the home exists, that TMPDIR or /tmp is writable, and the limits on processes and open files.",
  };
}
