// One connection to one server. It is made on first use, and again after it breaks. A command is never sent twice:
// when its reply is lost the call rejects, since only the caller knows whether it is safe to repeat.
import { isIP } from "node:net";
import type { Redis } from "ioredis";
import type { ConnectionConfig } from "../../model/driver.js";
import { MEGABYTE } from "../../model/limits.js";
import { SECOND } from "../../util/duration.js";
import {
  isJobqError,
  type JobqError,
  messageOf,
  SettingsError,
  StorageError,
  UnavailableError,
} from "../../util/errors.js";
import { readAuthority, tlsFailure } from "../client.js";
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
    const watchdog = this.#startWatchdog(open);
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
  #startWatchdog(open: OpenClient): NodeJS.Timeout {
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

interface RedisAddress {
  readonly host: string;
  readonly port: number;
  readonly db: number;
  readonly secure: boolean;
  /** The authorities to trust, in place of the public ones. */
  readonly ca?: string;
  readonly username?: string;
  readonly password?: string;
}

export function readAddress(config: ConnectionConfig): RedisAddress {
  try {
    const url = new URL(String(config.url));
    const { protocol, hostname, port, pathname, search, hash, username, password } = url;
    const secure = protocol === "rediss:";
    const knownSearch = !search || (secure && /^\?sslrootcert=[^&]+$/.test(search));
    // An unescaped / ? or # in a password would pass part of it off as the host or the path.
    if (/^rediss?:$/.test(protocol) && hostname && /^(\/\d*)?$/.test(pathname) && knownSearch && !hash) {
      return {
        host: hostname.replace(/^\[|\]$/g, ""),
        port: Number(port || 6379),
        db: Number(pathname.slice(1)),
        secure,
        ca: readAuthority(config, url)?.pem,
        username: decodeURIComponent(username) || undefined,
        password: decodeURIComponent(password) || undefined,
      };
    }
  } catch (error) {
    if (isJobqError(error)) throw error;
  }
  throw new SettingsError(
    `the "url" of connection "${config.name}" is not of the form redis://[user:password@]host[:port][/database]`,
    "No job was touched. Use rediss:// for TLS, which alone may end in ?sslrootcert=FILE. Percent-encode any / ? # or % in the password.",
  );
}

/** The client's own error is not kept as the cause: it holds the command's arguments, which may be the password. */
export function explain(error: unknown, { host, port, secure, password }: RedisAddress): JobqError {
  const server = `Redis at ${host}:${port}`;
  if (Object(error).code === "ERR_SSL_TLSV13_ALERT_CERTIFICATE_REQUIRED") {
    return new UnavailableError(
      `${server} demands a client certificate, which jobq cannot present`,
      "Stored jobs are kept. Set tls-auth-clients to no or optional on the server.",
    );
  }
  const refusal = tlsFailure(server, error);
  if (refusal) return refusal;
  const said = messageOf(error).replace(/ script: .*/s, "");
  const reason = password ? said.replaceAll(password, "***") : said;
  if (isDemoted(error)) {
    return new UnavailableError(
      `${server} is a read-only replica`,
      `Stored jobs are kept. Unless a failover is under way, point the connection's "url" at the primary.`,
    );
  }
  if (!isReply(error) || /^(LOADING|BUSY|CLUSTERDOWN|TRYAGAIN|ASK|NOREPLICAS)\b|max number/.test(said)) {
    // A port without TLS often meets the handshake with silence.
    const running = secure ? "running with TLS on that port" : "running";
    return new UnavailableError(
      `${server} is unavailable (${reason})`,
      `Stored jobs are kept. Check that the server is ${running}, and the connection's "url" in config.json.`,
    );
  }
  if (/^(NOAUTH|WRONGPASS|NOPERM|DENIED)\b|user executing/.test(said)) {
    return new UnavailableError(
      `${server} refused the account (${reason})`,
      'Stored jobs are kept. Check the user and the password in the connection\'s "url".',
    );
  }
  if (/^(MOVED|CROSSSLOT)\b/.test(said)) {
    return new SettingsError(`${server} is part of a cluster (${reason})`, 'Give the connection "cluster": true.');
  }
  if (/^WRONGTYPE\b|DB index|SELECT/.test(said)) {
    return new SettingsError(
      `${server} has no queue where the connection says (${reason})`,
      'Check the connection\'s "prefix" and "queue", and the database number in its "url".',
    );
  }
  return new StorageError(
    `${server} refused the command (${reason})`,
    "Stored jobs are kept. Check the server's log, its free memory and its disk.",
    { transient: /\b(OOM|MISCONF)\b/.test(said) },
  );
}

/** True for a refusal by the server, and false for a fault of the connection. */
function isReply(error: unknown): boolean {
  return error instanceof Error && error.name === "ReplyError";
}

/** Before version 7, Redis wraps the refusal of a script's command in an error of its own. */
function isDemoted(error: unknown): boolean {
  return isReply(error) && /(^| -)(READONLY|MASTERDOWN) /.test(messageOf(error));
}
