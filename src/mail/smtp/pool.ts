import { setTimeout as pause } from "node:timers/promises";
import { MINUTE } from "../../util/duration.js";
import type { SmtpConnection } from "./connection.js";

/**
 * This is longer than a run waits for its rate limit, because some relays block an account that logs in for each
 * message.
 */
const MAX_IDLE_MS = 2 * MINUTE;
/** How long the pool keeps a lowered limit on connections. */
const LIMIT_TTL_MS = MINUTE;
/** A relay may count a connection for a moment after it has closed. */
const RECONNECT_PAUSE_MS = 500;

interface Waiter {
  readonly isUrgent: boolean;
  resolve(connection: SmtpConnection): void;
  reject(error: unknown): void;
}

/**
 * Lends connections, to urgent callers first. It opens one only for a caller that finds none free. The first is opened
 * alone, so that a wrong password is tried once however many callers there are. Once it is open, others open in parallel.
 */
export class SmtpPool {
  readonly #connect: (signal: AbortSignal) => Promise<SmtpConnection>;
  readonly #worthRetrying: (error: unknown) => boolean;
  readonly #closing = new AbortController();
  /** Every connection, whether idle, lent out or quitting. */
  readonly #all = new Set<SmtpConnection>();
  readonly #idle: { connection: SmtpConnection; expiry: NodeJS.Timeout }[] = [];
  readonly #waiters = new Set<Waiter>();
  readonly #openings = new Set<Promise<void>>();
  #replacing = false;
  #limit = { connections: 1, until: 0 };

  constructor(connect: (signal: AbortSignal) => Promise<SmtpConnection>, worthRetrying: (error: unknown) => boolean) {
    this.#connect = connect;
    this.#worthRetrying = worthRetrying;
  }

  get size(): number {
    return this.#all.size;
  }

  /** Whether the relay may be counting more than one connection, those that are still opening included. */
  get hasSeveral(): boolean {
    return this.size + this.#openings.size > 1;
  }

  /** Rejects when the relay gives no connection at all, or with the signal's reason. */
  async borrow(signal: AbortSignal, isUrgent: boolean): Promise<SmtpConnection> {
    signal.throwIfAborted();
    const free = this.#takeIdle();
    if (free) return free;
    let abort = (): void => {};
    return new Promise<SmtpConnection>((resolve, reject) => {
      const waiter = { isUrgent, resolve, reject };
      abort = (): void => {
        this.#waiters.delete(waiter);
        reject(signal.reason);
      };
      signal.addEventListener("abort", abort);
      this.#waiters.add(waiter);
      this.#serve();
    }).finally(() => signal.removeEventListener("abort", abort));
  }

  giveBack(connection: SmtpConnection): void {
    const expiry = setTimeout(() => this.#expire(connection), MAX_IDLE_MS).unref();
    this.#idle.push({ connection, expiry });
    this.#serve();
  }

  /** In place of `giveBack`, for a connection that is of no more use. */
  async retire(connection: SmtpConnection): Promise<void> {
    await connection.quit();
    this.#all.delete(connection);
    this.#replacing = true;
    this.#serve();
  }

  /**
   * Lowers the limit to one less than the present number, after the relay has said that there are too many connections.
   */
  shrink(): void {
    this.#limitTo(Math.max(1, Math.min(this.size + this.#openings.size, this.#allowed()) - 1));
  }

  async close(): Promise<void> {
    this.#closing.abort(new Error("the run ended"));
    await Promise.all(this.#openings);
    for (const { expiry } of this.#idle.splice(0)) clearTimeout(expiry);
    await Promise.all([...this.#all].map((connection) => connection.quit()));
  }

  #serve(): void {
    for (const waiter of [...this.#waiters].sort((a, b) => Number(b.isUrgent) - Number(a.isUrgent))) {
      const connection = this.#takeIdle();
      if (!connection) break;
      this.#waiters.delete(waiter);
      waiter.resolve(connection);
    }
    const room = this.size === 0 ? 1 : this.#allowed() - this.size;
    while (this.#openings.size < Math.min(this.#waiters.size, room)) {
      const opening = this.#open().finally(() => {
        this.#openings.delete(opening);
        this.#serve();
      });
      this.#openings.add(opening);
    }
  }

  #takeIdle(): SmtpConnection | undefined {
    for (let idle = this.#idle.pop(); idle; idle = this.#idle.pop()) {
      clearTimeout(idle.expiry);
      if (idle.connection.isOpen) return idle.connection;
      idle.connection.destroy();
      this.#all.delete(idle.connection);
      this.#replacing = true;
    }
    return undefined;
  }

  async #open(): Promise<void> {
    const { signal } = this.#closing;
    const others = this.size;
    const replacing = this.#replacing;
    this.#replacing = false;
    try {
      signal.throwIfAborted();
      const connection = await this.#connect(signal);
      this.#all.add(connection);
      this.giveBack(connection);
    } catch (error) {
      // The relay may still accept the connections that are opening. Each one that it refuses lowers the limit again.
      if (others > 0 && !signal.aborted) return this.#limitTo(Math.max(others, this.size + this.#openings.size - 1));
      if (replacing && this.#worthRetrying(error)) return pause(RECONNECT_PAUSE_MS);
      for (const waiter of this.#waiters) waiter.reject(error);
      this.#waiters.clear();
    }
  }

  #expire(connection: SmtpConnection): void {
    const index = this.#idle.findIndex((idle) => idle.connection === connection);
    this.#idle.splice(index, 1);
    void this.retire(connection);
  }

  #allowed(): number {
    return performance.now() < this.#limit.until ? this.#limit.connections : Number.POSITIVE_INFINITY;
  }

  #limitTo(connections: number): void {
    this.#limit = { connections, until: performance.now() + LIMIT_TTL_MS };
  }
}
