import type { ConnectionConfig, Driver } from "../../model/driver.js";
import { brokerDriver } from "../broker/driver.js";
import { SqsQueues } from "./queues.js";
import { SqsService } from "./service.js";

/** The driver closes `ledgerDriver`. It connects when it is first used. */
export function connectSqs(config: ConnectionConfig, ledgerDriver: Driver): Promise<Driver> {
  return brokerDriver(config, ledgerDriver, () => new SqsQueues(new SqsService(config), config.retryAfter));
}
