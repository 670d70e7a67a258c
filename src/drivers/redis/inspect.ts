// What Redis says of its own settings and keys. An account may be refused any of these commands.
import type { FoundQueue, Risk } from "../../model/inspection.js";
import type { RedisConnection } from "./connection.js";
import type { RedisServer } from "./server.js";

const KEYS_PER_SCAN = 5000;
/** A server that is also a large cache is searched only through its first million keys, so that `status` stays quick. */
const MOST_SCANS = 200;

export async function findRisks(server: RedisServer): Promise<Risk[] | undefined> {
  const answers = await server.onEachNode((node) => risksOf(node, server.isCluster));
  if (answers.every((risks) => risks === undefined)) return undefined;
  return [...new Map(answers.flatMap((risks) => risks ?? []).map((risk) => [risk.detail, risk])).values()];
}

export async function findQueues(server: RedisServer): Promise<FoundQueue[]> {
  const start = `${server.prefix}queues:`;
  const keys = await server.onEachNode((node) => keysStartingWith(node, start));
  const names = keys.flat().map((key) => key.slice(start.length).replace(/:(delayed|reserved|notify)$/, ""));
  const untagged = server.isCluster ? names.map((name) => name.replace(/^\{([^{}]+)\}$/, "$1")) : names;
  return [...new Set(untagged)].map((queue) => ({ queue }));
}

async function risksOf(node: RedisConnection, isCluster: boolean): Promise<Risk[] | undefined> {
  const info = await node.ask<string>("INFO");
  if (info === undefined) return undefined;
  const field = (name: string): string | undefined => new RegExp(`^${name}:(.*)$`, "m").exec(info)?.[1];
  const [, syncs] = (await node.ask<string[]>("CONFIG", "GET", "appendfsync")) ?? [];
  const risks: Risk[] = [];
  if (field("aof_enabled") === "0") {
    risks.push({
      state: "failed",
      detail: "Redis keeps no append-only file, so a crash loses every job added since its last snapshot",
      cure: 'Run "CONFIG SET appendonly yes" on the server, and then put "appendonly yes" in redis.conf.',
    });
  } else if (syncs !== undefined && syncs !== "always") {
    risks.push({
      state: "warning",
      detail: `Redis has appendfsync ${syncs}, so a power cut loses the jobs that were added last`,
      cure: 'To keep those too, put "appendfsync always" in redis.conf.',
    });
  }
  // The volatile policies evict only keys that expire, and none of jobq's does.
  const policy = field("maxmemory_policy");
  if (policy?.startsWith("allkeys")) {
    risks.push({
      state: "failed",
      detail: `Redis has maxmemory-policy ${policy}, so it deletes whole queues when its memory is full`,
      cure: 'Put "maxmemory-policy noeviction" in redis.conf, or give the queue a Redis that is not a cache.',
    });
  }
  // A cluster's replica sends jobq on to its primary.
  if (field("role") === "slave" && !isCluster) {
    risks.push({
      state: "failed",
      detail: "this Redis is a replica, which can keep no job",
      cure: `Point the connection's "url" at the primary.`,
    });
  }
  return risks;
}

async function keysStartingWith(node: RedisConnection, start: string): Promise<string[]> {
  const pattern = `${start.replace(/[\\*?[\]]/g, "\\$&")}*`;
  const keys: string[] = [];
  for (let cursor = "0", scans = 0; scans < MOST_SCANS; scans++) {
    const page = await node.ask<[string, string[]]>("SCAN", cursor, "MATCH", pattern, "COUNT", KEYS_PER_SCAN);
    keys.push(...(page?.[1] ?? []));
    cursor = page?.[0] ?? "0";
    if (cursor === "0") break;
  }
  return keys;
}
