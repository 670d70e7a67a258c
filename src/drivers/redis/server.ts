import type { Redis } from "ioredis";
import type { ConnectionConfig, FoundQueue, Risk } from "../../model/driver.js";
import { messageOf, UsageError } from "../../util/errors.js";
import { loadClient } from "../client.js";
import { type Argument, explain, RedisConnection, readAddress } from "./connection.js";
import type { ScriptName } from "./scripts.js";

/** Begins the name of each key that is jobq's own, and gives the version of their format. */
const OWN_PREFIX = "jobq:v1";
const KEYS_PER_SCAN = 5000;
/** A server that is also a large cache is searched only through its first million keys, so that `status` stays quick. */
const MAX_SCANS = 200;

/** Knows the names of the keys, and on a cluster which node has them. */
export class RedisServer {
  readonly isCluster: boolean;
  readonly prefix: string;
  readonly #Client: typeof Redis;
  readonly #first: RedisConnection;
  readonly #nodes = new Map<string, RedisConnection>();
  readonly #routes = new Map<string | undefined, RedisConnection>();

  constructor(config: ConnectionConfig) {
    this.isCluster = config.cluster === true;
    this.prefix = String(config.prefix ?? "");
    this.#Client = loadClient<{ default: typeof Redis }>("ioredis", "redis").default;
    this.#first = new RedisConnection(this.#Client, readAddress(config));
  }

  /** On a cluster, one script can reach only one queue. */
  onQueues<Reply>(script: ScriptName, queues: readonly string[], args: Argument[] = []): Promise<Reply> {
    const keys = queues.flatMap((queue) => this.#keysOf(queue));
    return this.#run(script, keys, args);
  }

  onNotes<Reply>(script: ScriptName, args: Argument[] = []): Promise<Reply> {
    return this.#run(script, [`${this.prefix}${OWN_PREFIX}:notes`], args);
  }

  /** Runs one hash command, given without its key, on the block list of the app with this main queue. */
  onBlocks<Reply>(queue: string, command: Argument[]): Promise<Reply> {
    return this.#run("onHash", [`${this.prefix}${OWN_PREFIX}:blocks:${queue}`], command);
  }

  /** Gives `inspect` the server, or on a cluster each node that this connection has been led to. */
  onEachNode<Result>(inspect: (node: RedisConnection) => Promise<Result>): Promise<Result[]> {
    const nodes = [this.#first, ...this.#nodes.values()];
    return Promise.all(
      nodes.map((node) => inspect(node).catch((error) => Promise.reject(explain(error, node.address)))),
    );
  }

  /** The key of a queue's list of due jobs, and the node that has it. */
  async readyListOf(queue: string): Promise<{ key: string; node: RedisConnection }> {
    const [key = ""] = this.#keysOf(queue);
    if (this.isCluster) await this.onQueues("count", [queue]);
    return { key, node: this.#routes.get(key) ?? this.#first };
  }

  /** The longest argument that the server takes. Hosted servers often refuse to say. */
  async argumentLimit(): Promise<number> {
    const reply = await this.#first.ask<string[]>("CONFIG", "GET", "proto-max-bulk-len").catch(() => undefined);
    return Number(reply?.[1] ?? Number.POSITIVE_INFINITY);
  }

  close(): void {
    for (const connection of [this.#first, ...this.#nodes.values()]) connection.close();
  }

  /** In the order in which `queue_at` in the scripts reads them. */
  #keysOf(queue: string): string[] {
    if (/:(delayed|reserved|notify)$/.test(queue)) {
      throw new UsageError(`on Redis, "${queue}" names a part of another queue`, "Choose another name.");
    }
    const name = this.isCluster && !/\{.+\}/.test(queue) ? `{${queue}}` : queue;
    const [shared, own] = [`${this.prefix}queues:${name}`, `${this.prefix}${OWN_PREFIX}`];
    const scope = this.isCluster ? `:${name}` : "";
    return [
      ...[shared, `${shared}:delayed`, `${shared}:reserved`, `${shared}:notify`],
      ...[`${own}:failed:${name}`, `${own}:history:${name}`, `${own}:keys${scope}`, `${own}:kept${scope}`],
    ];
  }

  async #run<Reply>(script: ScriptName, keys: string[], args: Argument[], redirects = 2): Promise<Reply> {
    const connection = this.#routes.get(keys[0]) ?? this.#first;
    try {
      return (await connection.run(script, keys, args)) as Reply;
    } catch (error) {
      this.#routes.delete(keys[0]);
      const [, host, port] = /^MOVED \d+ (.*):(\d+)$/.exec(messageOf(error)) ?? [];
      if (!this.isCluster || !port || redirects === 0) throw explain(error, connection.address);
      // A node that answers MOVED has not run the script.
      this.#routes.set(keys[0], this.#node(host || connection.address.host, Number(port)));
      return this.#run(script, keys, args, redirects - 1);
    }
  }

  #node(host: string, port: number): RedisConnection {
    const name = `${host}:${port}`;
    const connection =
      this.#nodes.get(name) ?? new RedisConnection(this.#Client, { ...this.#first.address, host, port });
    this.#nodes.set(name, connection);
    return connection;
  }
}

/** Undefined if the account may not ask any node for its settings. */
export async function findRisks(server: RedisServer): Promise<Risk[] | undefined> {
  const answers = await server.onEachNode((node) => risksOf(node, server.isCluster));
  if (answers.every((risks) => risks === undefined)) return undefined;
  return [...new Map(answers.flatMap((risks) => risks ?? []).map((risk) => [risk.detail, risk])).values()];
}

export async function findQueues(server: RedisServer): Promise<FoundQueue[]> {
  return (await queuesAfter(server, `${server.prefix}queues:`)).map((queue) => ({ queue }));
}

/** The queues that have a history. */
export function findHistories(server: RedisServer): Promise<string[]> {
  return queuesAfter(server, `${server.prefix}${OWN_PREFIX}:history:`);
}

/** The queues whose names follow `start` in the name of a key. */
async function queuesAfter(server: RedisServer, start: string): Promise<string[]> {
  const keys = await server.onEachNode((node) => keysStartingWith(node, start));
  const names = keys.flat().map((key) => key.slice(start.length).replace(/:(delayed|reserved|notify)$/, ""));
  return [...new Set(server.isCluster ? names.map((name) => name.replace(/^\{([^{}]+)\}$/, "$1")) : names)];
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
  for (let cursor = "0", scans = 0; scans < MAX_SCANS; scans++) {
    const page = await node.ask<[string, string[]]>("SCAN", cursor, "MATCH", pattern, "COUNT", KEYS_PER_SCAN);
    keys.push(...(page?.[1] ?? []));
    cursor = page?.[0] ?? "0";
    if (cursor === "0") break;
  }
  return keys;
}
