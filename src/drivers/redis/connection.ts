// One connection to one server. It is made on first use, and again after it breaks. A command is never sent twice:
// when its reply is lost the call rejects, since only the caller knows whether it is safe to repeat.
import { isIP } from "node:net";
import type { Redis } from "ioredis";
import { MEGABYTE } from "../../model/limits.js";
import { SECOND } from "../../util/duration.js";
import type { RedisAddress } from "./address.js";
import { isDemoted, isReply } from "./failure.js";
import { SCRIPTS, type ScriptName } from "./scripts.js";

export type Argument = string | number | Buffer;
type ScriptCalls = Record<`${ScriptName}Buffer`, (keyCount: number, keys: string[], args: Argument[]) => unknown>;

const SILENT_SECONDS = 5;
/** The time limit grows by a second for this many bytes sent. */
const BYTES_PER_SECOND = 2 * MEGABYTE;

interface OpenClient {
  readonly client: Redis;
  readonly ready: Promise<void>;
  /** Why it broke. The client itself only says that the connection is closed. */
  failure?: unknown;
}

export class RedisConnection {
  readonly address: RedisAddress;
  readonly #Client: typeof Redis;
  #current: OpenClient | undefined;
  #bytesUnanswered = 0;

  constructor(Client: typeof Redis, address: RedisAddress) {
    this.#Client = Client;
    this.address = address;
  }

  run(script: ScriptName, keys: string[], args: Argument[]): Promise<unknown> {
    const bytes = args.reduce<number>((sum, arg) => sum + (typeof arg === "number" ? 0 : arg.length), 0);
    return this.#send(bytes, (client) =>
      (client as unknown as ScriptCalls)[`${script}Buffer`](keys.length, keys, args),
    );
  }

  /** Sends a command that is no script. Undefined if the server refuses it, as hosted servers and narrow accounts do. */
  async ask<Reply>(command: string, ...args: Argument[]): Promise<Reply | undefined> {
    const refused = (error: unknown): undefined => {
      if (!isReply(error)) throw error;
    };
    return (await this.#send(0, (client) => client.call(command, ...args).catch(refused))) as Reply | undefined;
  }

  close(): void {
    if (this.#current) end(this.#current, new Error("the connection was closed"));
  }

  async #send(bytes: number, command: (client: Redis) => unknown): Promise<unknown> {
    if (!this.#current || this.#current.failure || this.#current.client.stream?.writable === false)
      this.#current = this.#connect();
    const open = this.#current;
    this.#bytesUnanswered += bytes;
    const watchdog = this.#watch(open);
    try {
      await open.ready;
      return await command(open.client);
    } catch (error) {
      // A demoted primary keeps its connections open. Only a new one can reach the server that has the address now.
      if (isDemoted(error)) end(open, error);
      throw open.failure ?? error;
    } finally {
      clearInterval(watchdog);
      this.#bytesUnanswered -= bytes;
    }
  }

  /** Another client of this server, not yet connected. */
  newClient(options?: { protocol: 2 }): Redis {
    const { secure, ca, ...address } = this.address;
    // Node names the host to the server only when told to. A proxy in front of several servers needs the name.
    const servername = isIP(address.host) ? undefined : address.host;
    return new this.#Client({
      ...address,
      ...options,
      tls: secure ? { ca, servername, rejectUnauthorized: true } : undefined,
      scripts: Object.fromEntries(Object.entries(SCRIPTS).map(([name, lua]) => [name, { lua }])),
      lazyConnect: true,
      retryStrategy: null,
      enableOfflineQueue: false,
      enableReadyCheck: false,
      disableClientInfo: true,
      maintNotifications: "disabled",
    });
  }

  #connect(): OpenClient {
    const client = this.newClient();
    // While a call waits, its watchdog keeps the process alive. At other times nothing should.
    const open: OpenClient = { client, ready: client.connect().then(() => void client.stream.unref()) };
    // After a refused SELECT, the client would carry on in database 0.
    client.on("error", (error) => end(open, error));
    return open;
  }

  /** Counts ticks and not time, so that a handler which blocks this process is not taken for a silent server. */
  #watch(open: OpenClient): NodeJS.Timeout {
    let heard = open.client.stream?.bytesRead;
    let silent = 0;
    return setInterval(() => {
      const { bytesRead } = open.client.stream ?? {};
      silent = bytesRead && bytesRead !== heard ? 0 : silent + 1;
      heard = bytesRead;
      if (silent >= SILENT_SECONDS + Math.floor(this.#bytesUnanswered / BYTES_PER_SECOND)) {
        end(open, new Error(`no answer for ${silent} seconds`));
      }
    }, SECOND);
  }
}

function end(open: OpenClient, failure: unknown): void {
  open.failure ??= failure;
  open.client.stream?.destroy();
}
