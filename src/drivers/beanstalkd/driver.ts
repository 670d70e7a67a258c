import type { ConnectionConfig, Driver } from "../../model/driver.js";
import { brokerDriver } from "../broker/driver.js";
import { Tubes } from "./tubes.js";

/** The driver closes `ledgerDriver`. It connects when it is first used. */
export function connectBeanstalkd(config: ConnectionConfig, ledgerDriver: Driver): Promise<Driver> {
  const address = { host: String(config.host ?? "127.0.0.1"), port: Number(config.port ?? 11300) };
  return brokerDriver(config, ledgerDriver, () => new Tubes(address, config.retryAfter));
}
