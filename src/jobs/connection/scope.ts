import type { Driver, Queues } from "../../model/driver.js";

/** The jobs that one call is about: a store, and some or all of its queues. */
export interface Scope {
  readonly driver: Driver;
  readonly queues: Queues;
  /** No queue was named. On a server, `queues` are then the connection's own. */
  readonly isAll?: boolean;
}
