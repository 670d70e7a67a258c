// jackd mixes up replies that arrive together, and never answers a command whose connection was lost. So a connection
// sends one command at a time, gives each a deadline, and is thrown away at the first sign of trouble.
import type { JackdClient } from "jackd";
import { SECOND } from "../../util/duration.js";
import { messageOf, systemCode, UnavailableError } from "../../util/errors.js";
import { within } from "../../util/promises.js";
import { printable, shorten } from "../../util/text.js";

export interface BeanstalkdAddress {
  readonly host: string;
  readonly port: number;
}

type Stats = ReadonlyMap<string, string>;

const REPLY_TIMEOUT_MS = 5 * SECOND;
const NOTHING_THERE = new Set(["NOT_FOUND", "TIMED_OUT", "DEADLINE_SOON"]);
const REFUSALS = new Set(["DRAINING", "OUT_OF_MEMORY", "JOB_TOO_BIG"]);

/** One connection. The jobs that it has reserved go back to their tubes when it ends. */
export class BeanstalkdConnection {
  readonly #client: JackdClient;
  readonly #address: BeanstalkdAddress;
  #ended: UnavailableError | undefined;
  #interrupt: (error: UnavailableError) => void = () => {};
  #used = "default";
  #watched = "default";

  constructor(client: JackdClient, address: BeanstalkdAddress) {
    this.#client = client;
    this.#address = address;
    client.socket.on("error", (error) => this.end(systemCode(error) ?? messageOf(error)));
    client.socket.on("close", () => this.end("the connection was closed"));
    client.socket
      .setNoDelay()
      .setKeepAlive(true, 30 * SECOND)
      .unref();
  }

  get isOpen(): boolean {
    return this.#ended === undefined;
  }

  /** Undefined when the server has no such job or tube, or no job to give. */
  async ask<T>(command: (client: JackdClient) => Promise<T>): Promise<T | undefined> {
    if (this.#ended) throw this.#ended;
    const reply = new Promise<T>((resolve, reject) => {
      this.#interrupt = reject;
      command(this.#client).then(resolve, reject);
    });
    try {
      return await within(REPLY_TIMEOUT_MS, reply, () => new Error(`no answer in ${REPLY_TIMEOUT_MS / SECOND}s`));
    } catch (error) {
      // jackd does not expect NOT_FOUND for the stats of a job, though another worker may have just deleted it.
      const reason = systemCode(error) ?? messageOf(error).replace(/^Unexpected response: (?=NOT_FOUND$)/, "");
      if (NOTHING_THERE.has(reason)) return undefined;
      throw REFUSALS.has(reason) ? this.refusal(reason) : this.end(reason);
    }
  }

  async stats(command: (client: JackdClient) => Promise<string>): Promise<Stats | undefined> {
    const yaml = await this.ask(command);
    if (yaml === undefined) return undefined;
    return new Map([...yaml.matchAll(/^([\w-]+): "?(.*?)"?$/gm)].map(([, name = "", value = ""]) => [name, value]));
  }

  /** Chooses the tube for `put` and `peek`. */
  async use(tube: string): Promise<void> {
    if (tube !== this.#used) await this.ask((client) => client.use(tube));
    this.#used = tube;
  }

  /** Chooses the one tube for `reserve`. */
  async watch(tube: string): Promise<void> {
    if (tube === this.#watched) return;
    await this.ask((client) => client.watch(tube));
    await this.ask((client) => client.ignore(this.#watched));
    this.#watched = tube;
  }

  refusal(reply: string): UnavailableError {
    return new UnavailableError(
      `beanstalkd at ${this.#address.host}:${this.#address.port} takes no jobs now (${reply})`,
      "Queued jobs are kept. Check the server's memory and disk, and that it is not draining.",
    );
  }

  end(reason: string): UnavailableError {
    this.#ended ??= new UnavailableError(
      `cannot reach beanstalkd at ${this.#address.host}:${this.#address.port} (${printable(shorten(reason, 100))})`,
      'Jobs that it has stored are kept. Check that it is running, and the connection\'s "host" and "port".',
    );
    this.#client.socket.destroy();
    this.#interrupt(this.#ended);
    return this.#ended;
  }
}

export function statOf(stats: Stats | undefined, name: string): number {
  return Number(stats?.get(name) ?? 0);
}
