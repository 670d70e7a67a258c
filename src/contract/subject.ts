import type { ConnectionConfig, Driver } from "../model/driver.js";

/** The driver under test. */
export interface ContractSubject {
  /** Every call opens another driver on the same store, as a second worker would. The suite closes them. */
  open(settings: ContractSettings): Driver | Promise<Driver>;
  /** For a backend on which a queue must exist before it is used. */
  createQueue?(name: string): Promise<unknown>;
  readonly cannot?: readonly Ability[];
}

export type ContractSettings = Pick<ConnectionConfig, "queue" | "retryAfter" | "keepHistory">;

/**
 * - `keepOrder`: hand out a queue's jobs oldest first.
 * - `placeJobs`: put a returned job at the front, and a recovered one at the back.
 * - `reachWaitingJobs`: list, requeue and remove jobs that have not failed. Without it, trying must be an error.
 * - `expireLiveLeases`: take a job from a driver that is still open. Without it, closing the driver abandons its claims.
 */
export type Ability = "keepOrder" | "placeJobs" | "reachWaitingJobs" | "expireLiveLeases";

export type OptionalMethod = Exclude<OptionalKey<Driver>, "capabilities">;

type OptionalKey<Type> = { [Key in keyof Type]-?: undefined extends Type[Key] ? Key : never }[keyof Type];

export interface ContractCase {
  readonly name: string;
  /** The optional method that this case tests. If the driver lacks it, `run` calls the test context's `skip`. */
  readonly method?: OptionalMethod;
  /** Rejects when the driver breaks the promise that `name` makes. */
  run(context?: { skip?(reason: string): void } | object): Promise<void>;
}
