import type { CompleteDriver } from "../../model/complete-driver.js";
import type { Queues } from "../../model/driver.js";

/** The jobs that one call is about: a store, and some or all of its queues. */
export interface Scope {
  readonly driver: CompleteDriver;
  readonly queues: Queues;
  /** No queue was named. On a server, `queues` are then the connection's own. */
  readonly isAll?: boolean;
}
