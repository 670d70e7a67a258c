import { SERVER } from "../capabilities.js";
import type { DriverDescriptor } from "../descriptor.js";

export const redisDescriptor: DriverDescriptor = {
  settings: { url: "text", prefix: "textOrEmpty", cluster: "boolean" },
  requiredSettings: ["url"],
  capabilities: () => SERVER,
  connect: async (config) => (await import("./driver.js")).connectRedis(config),
  backupAdvice: ({ prefix = "" }) =>
    `Redis's own backup (RDB or AOF) must cover the keys ${prefix}queues:* and ${prefix}jobq:*`,
  // On a cluster a key belongs to a queue, which a broker does not always name.
  canKeepLedger: ({ cluster }) => cluster !== true,
};
