import type { CompleteDriver } from "../../model/complete-driver.js";
import type { Queues } from "../../model/driver.js";
import type { Clock } from "../../worker/clock.js";
import type { RunningJob } from "../../worker/running-job.js";
import type { Connection } from "../connection/connection.js";
import type { Warnings } from "./warnings.js";

/** What the services of one run share. */
export interface RunContext {
  readonly clock: Clock;
  readonly driver: CompleteDriver;
  readonly queues: Queues;
  readonly isWatching: boolean;
  /** Aborted when the run is told to stop. */
  readonly signal: AbortSignal;
  readonly warnings: Warnings;
  /** The connection under the current settings. A watching run has a new object after each reload. */
  connection(): Connection;
  /** Whether config.json has changed under a run that does not reload it. */
  hasStaleSettings(): boolean;
  runningJobs(): readonly RunningJob[];
}
