import { LONGEST_TIMER, SECOND } from "../../util/duration.js";

const IDLE_LIFETIME = 10 * SECOND;

/** A process that serves one job at a time, and does not by itself keep this one from exiting. */
export interface Reusable {
  readonly usable: boolean;
  /** Never rejects, and may be called again. */
  close(): Promise<void>;
}

/** Keeps processes between jobs. It grows to the number of jobs that run at once. */
export class Pool<Member extends Reusable> {
  readonly #idle = new Map<Member, NodeJS.Timeout>();
  readonly #start: () => Promise<Member>;

  constructor(start: () => Promise<Member>) {
    this.#start = start;
  }

  use<T>(work: (member: Member) => Promise<T>): Promise<T> {
    return stayingAlive(async () => {
      const member = (await this.#takeIdle()) ?? (await this.#start());
      try {
        const result = await work(member);
        if (member.usable) this.#idle.set(member, setTimeout(() => this.#dismiss(member), IDLE_LIFETIME).unref());
        else await member.close();
        return result;
      } catch (error) {
        await member.close();
        throw error;
      }
    });
  }

  async close(): Promise<void> {
    await stayingAlive(() => Promise.all([...this.#idle.keys()].map((member) => this.#dismiss(member))));
  }

  async #takeIdle(): Promise<Member | undefined> {
    for (const member of this.#idle.keys()) {
      this.#remove(member);
      if (member.usable) return member;
      await member.close();
    }
    return undefined;
  }

  #dismiss(member: Member): Promise<void> {
    this.#remove(member);
    return member.close();
  }

  #remove(member: Member): void {
    clearTimeout(this.#idle.get(member));
    this.#idle.delete(member);
  }
}

async function stayingAlive<T>(work: () => Promise<T>): Promise<T> {
  const timer = setInterval(() => {}, LONGEST_TIMER);
  try {
    return await work();
  } finally {
    clearInterval(timer);
  }
}
