import type { Redis } from "ioredis";
import type { ConnectionConfig } from "../../model/driver.js";
import { messageOf, UsageError } from "../../model/errors.js";
import { loadClient } from "../client.js";
import { readAddress } from "./address.js";
import { type Argument, RedisConnection } from "./connection.js";
import { explain } from "./failure.js";
import type { ScriptName } from "./scripts.js";

/** Begins the name of each key that is jobq's own, and gives the version of their format. */
const OWN = "jobq:v1";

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
    return this.#run(script, [`${this.prefix}${OWN}:notes`], args);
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
    const [shared, own] = [`${this.prefix}queues:${name}`, `${this.prefix}${OWN}`];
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
