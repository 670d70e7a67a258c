// One connection to one server. It is made on first use, and again after it breaks. A command is never sent twice:
// when its reply is lost the call rejects, since only the caller knows whether it is safe to repeat.
import { isIP } from "node:net";
import type { Redis } from "ioredis";
import { MEGABYTE } from "../../model/limits.js";
import { SECOND } from "../../util/duration.js";
import type { Address } from "./address.js";
import { SCRIPTS, type ScriptName } from "./scripts.js";

export type Argument = string | number | Buffer;
type ScriptCalls = Record<`${ScriptName}Buffer`, (keyCount: number, keys: string[], args: Argument[]) => unknown>;

const SILENT_SECONDS = 5;
/** A large batch earns the server more time to take it in. */
const BYTES_PER_SECOND = 2 * MEGABYTE;

interface Session {
  readonly client: Redis;
  readonly ready: Promise<void>;
  /** Why it broke. The client itself only says that the connection is closed. */
  fault?: unknown;
}

export class Link {
  readonly address: Address;
  readonly #Client: typeof Redis;
  #session: Session | undefined;
  #bytesUnanswered = 0;

  constructor(Client: typeof Redis, address: Address) {
    this.#Client = Client;
    this.address = address;
  }

  run(script: ScriptName, keys: string[], args: Argument[]): Promise<unknown> {
    const bytes = args.reduce<number>((sum, arg) => sum + (typeof arg === "number" ? 0 : arg.length), 0);
    return this.#send(bytes, (client) =>
      (client as unknown as ScriptCalls)[`${script}Buffer`](keys.length, keys, args),
    );
  }

  /** The longest argument that the server takes. Hosted servers often refuse to say. */
  async argumentLimit(): Promise<number> {
    const reply = await this.#send(0, (client) => client.config("GET", "proto-max-bulk-len")).catch(() => []);
    return Number((reply as string[])[1] ?? Number.POSITIVE_INFINITY);
  }

  close(): void {
    if (this.#session) end(this.#session, new Error("the connection was closed"));
  }

  async #send(bytes: number, command: (client: Redis) => unknown): Promise<unknown> {
    if (!this.#session || this.#session.fault || this.#session.client.stream?.writable === false)
      this.#session = this.#open();
    const session = this.#session;
    this.#bytesUnanswered += bytes;
    const watchdog = this.#watch(session);
    try {
      await session.ready;
      return await command(session.client);
    } catch (error) {
      throw session.fault ?? error;
    } finally {
      clearInterval(watchdog);
      this.#bytesUnanswered -= bytes;
    }
  }

  #open(): Session {
    const { secure, ca, ...address } = this.address;
    // Node names the host to the server only when told to. A proxy in front of several servers needs the name.
    const servername = isIP(address.host) ? undefined : address.host;
    const client = new this.#Client({
      ...address,
      tls: secure ? { ca, servername, rejectUnauthorized: true } : undefined,
      scripts: Object.fromEntries(Object.entries(SCRIPTS).map(([name, lua]) => [name, { lua }])),
      lazyConnect: true,
      retryStrategy: null,
      enableOfflineQueue: false,
      enableReadyCheck: false,
      disableClientInfo: true,
      maintNotifications: "disabled",
    });
    // While a call waits, its watchdog keeps the process alive. At other times nothing should.
    const session: Session = { client, ready: client.connect().then(() => void client.stream.unref()) };
    // After a refused SELECT, the client would carry on in database 0.
    client.on("error", (error) => end(session, error));
    return session;
  }

  /** Counts ticks and not time, so that a handler which blocks this process is not taken for a silent server. */
  #watch(session: Session): NodeJS.Timeout {
    let heard = session.client.stream?.bytesRead;
    let silent = 0;
    return setInterval(() => {
      const { bytesRead } = session.client.stream ?? {};
      silent = bytesRead && bytesRead !== heard ? 0 : silent + 1;
      heard = bytesRead;
      if (silent >= SILENT_SECONDS + Math.floor(this.#bytesUnanswered / BYTES_PER_SECOND)) {
        end(session, new Error(`no answer for ${silent} seconds`));
      }
    }, SECOND);
  }
}

function end(session: Session, fault: unknown): void {
  session.fault ??= fault;
  session.client.stream?.destroy();
}
