// What the first process of a watching run and its successors say to each other. The two sides are different versions
// of jobq, so a message may be added here but never changed.
import type { Outdated } from "../../queue/run/events.js";

/** Set in the environment of a successor. */
export const SUCCESSOR = "JOBQ_SUCCESSOR";

/** `ready`: it has loaded its settings and reached the queue. `refused`: it could not, and ends. */
export type WatchMessage =
  { kind: "ready" } | { kind: "refused"; reason: string } | { kind: "outdated"; cause: Outdated };

/** `start`: its predecessor takes no more jobs. `stop`: finish the jobs in flight, and end. */
export type Order = { kind: "start" } | { kind: "stop"; reason?: string };
