import type { Hold } from "../../model/task.js";
import { MAX_TIMER_MS, SECOND } from "../../util/duration.js";
import { messageOf } from "../../util/errors.js";

const IDLE_TIMEOUT = 10 * SECOND;

/** A process that serves one job at a time, and does not by itself keep the worker from exiting. */
export interface Poolable {
  readonly usable: boolean;
  /** Never rejects, and may be called again. */
  close(): Promise<void>;
}

/** Keeps processes between jobs. The pool grows to the number of jobs that run at once. */
export class ProcessPool<Member extends Poolable> {
  readonly #idle = new Map<Member, NodeJS.Timeout>();
  readonly #start: () => Promise<Member>;

  constructor(start: () => Promise<Member>) {
    this.#start = start;
  }

  use<T>(work: (member: Member) => Promise<T>): Promise<T> {
    return keepNodeAlive(async () => {
      const member = (await this.#takeIdle()) ?? (await this.#start());
      try {
        const result = await work(member);
        if (member.usable) this.#idle.set(member, setTimeout(() => this.#closeIdle(member), IDLE_TIMEOUT).unref());
        else await member.close();
        return result;
      } catch (error) {
        await member.close();
        throw error;
      }
    });
  }

  async close(): Promise<void> {
    await keepNodeAlive(() => Promise.all([...this.#idle.keys()].map((member) => this.#closeIdle(member))));
  }

  async #takeIdle(): Promise<Member | undefined> {
    for (const member of this.#idle.keys()) {
      this.#remove(member);
      if (member.usable) return member;
      await member.close();
    }
    return undefined;
  }

  #closeIdle(member: Member): Promise<void> {
    this.#remove(member);
    return member.close();
  }

  #remove(member: Member): void {
    clearTimeout(this.#idle.get(member));
    this.#idle.delete(member);
  }
}

async function keepNodeAlive<T>(work: () => Promise<T>): Promise<T> {
  const timer = setInterval(() => {}, MAX_TIMER_MS);
  try {
    return await work();
  } finally {
    clearInterval(timer);
  }
}

/** Holds the task's jobs when no process at all can be started, which is not the fault of any job. */
export function spawnFailureHold(error: unknown): Hold {
  return {
    kind: "hold",
    cause: "unavailable",
    reason: `cannot start a process: ${messageOf(error)}`,
    advice: "Check that the home exists, that TMPDIR or /tmp is writable, and the limits on processes and open files.",
  };
}
