import type { DriverDescriptor } from "../descriptor.js";
import { SQS } from "./capabilities.js";

export const sqsDescriptor: DriverDescriptor = {
  settings: {
    prefix: "text",
    suffix: "textOrEmpty",
    region: "text",
    endpoint: "text",
    key: "text",
    secret: "text",
    token: "text",
    ledger: "text",
  },
  requiredSettings: ["prefix"],
  capabilities: () => SQS,
  connect: async (config, host) => (await import("./driver.js")).connectSqs(config, await host.openLedger()),
  backupAdvice: () =>
    "SQS holds its waiting jobs and has no backup, so to save them, first bring them to a file with jobq move",
  canKeepLedger: () => false,
  usesAwsCredentials: ({ key }) => !key,
};
