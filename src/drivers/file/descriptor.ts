import type { DriverDescriptor } from "../descriptor.js";
import { fileCapabilities } from "./capabilities.js";
import { FileDriver } from "./driver.js";

export const fileDescriptor: DriverDescriptor = {
  settings: { path: "text" },
  defaultPath: "jobs.json",
  capabilities: ({ path }) => fileCapabilities(String(path)),
  connect: (config, host) => new FileDriver(String(config.path), config, host.lockFreeReads, host.describeRemoval),
};
