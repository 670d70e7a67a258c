// The built-in drivers, by the name that a connection's "driver" gives.

import { type Capabilities, capabilitiesOf } from "../model/capabilities.js";
import type { ConnectionConfig } from "../model/driver.js";
import { beanstalkdDescriptor } from "./beanstalkd/descriptor.js";
import { databaseDescriptor } from "./database/descriptor.js";
import type { DriverDescriptor } from "./descriptor.js";
import { fileDescriptor } from "./file/descriptor.js";
import { redisDescriptor } from "./redis/descriptor.js";
import { sqsDescriptor } from "./sqs/descriptor.js";
import { nullDescriptor, syncDescriptor } from "./unstored.js";

/** Each is a function, because the command evaluates a module only when one of its exports is first read. */
const DESCRIPTORS = new Map<string, () => DriverDescriptor>([
  ["file", () => fileDescriptor],
  ["null", () => nullDescriptor],
  ["sync", () => syncDescriptor],
  ["database", () => databaseDescriptor],
  ["redis", () => redisDescriptor],
  ["beanstalkd", () => beanstalkdDescriptor],
  ["sqs", () => sqsDescriptor],
]);

/** The connections that every home has without declaring them. Each is named after its driver. */
export const BUILT_IN_CONNECTIONS: readonly string[] = ["file", "sync", "null"];

/** Undefined for a driver of the user's own. */
export function descriptorOf(driver: string): DriverDescriptor | undefined {
  return DESCRIPTORS.get(driver)?.();
}

export function builtInDrivers(): string[] {
  return [...DESCRIPTORS.keys()];
}

/** As far as they are known before the driver is open. For a driver of the user's own, that is the defaults. */
export function declaredCapabilities(config: ConnectionConfig): Capabilities {
  return capabilitiesOf({ capabilities: descriptorOf(config.driver)?.capabilities(config) });
}
