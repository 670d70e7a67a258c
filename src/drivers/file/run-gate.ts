import { mkdirSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Access, accessOf, provideFolder } from "./access.js";
import { unlessMissing, withStorageErrors } from "./disk.js";
import { Lock } from "./lock.js";

/** How long the list of tasks that other runs keep is cached. */
const KEPT_TASKS_CACHE_MS = 200;
const TASK_PREFIX = "task=";

/** Lets one run on this host into each queue of a server connection, so that cron's runs do not pile up. */
export class RunGate {
  readonly #folder: string;
  readonly #connection: string;
  readonly #entered = new Map<string, Lock>();
  /** By task key. A run that has left its queues keeps only these, so that the next run need not wait for a long job. */
  readonly #kept = new Map<string, Lock>();
  #keptByOthers = { locks: new Set<string>(), at: Number.NEGATIVE_INFINITY };

  constructor(home: string, connection: string) {
    this.#folder = join(home, "runs");
    this.#connection = connection;
  }

  /** Those of `queues` that this run has, or can now have, to itself. */
  enter(queues: readonly string[]): string[] {
    return withStorageErrors(this.#folder, () =>
      queues.filter((queue) => this.#entered.has(queue) || this.#tryEnter(queue)),
    );
  }

  /** Lets other runs into the queues. They keep off `busyTasks` until `keepOnly` leaves those out. */
  leave(busyTasks: ReadonlySet<string> = new Set()): void {
    for (const task of this.#entered.size > 0 ? busyTasks : []) {
      const lock = this.#kept.get(task) ?? this.#tryLock(this.#taskLockName(task));
      if (lock) this.#kept.set(task, lock);
    }
    this.keepOnly(busyTasks);
    for (const lock of this.#entered.values()) lock.release();
    this.#entered.clear();
  }

  get keepsTasks(): boolean {
    return this.#kept.size > 0;
  }

  keepOnly(busyTasks: ReadonlySet<string>): void {
    for (const [task, lock] of this.#kept) if (!busyTasks.has(task) && this.#kept.delete(task)) lock.release();
  }

  /** Whether another run that has left its queues is still finishing a job of the task with this key. */
  isKept(task: string): boolean {
    if (performance.now() - this.#keptByOthers.at > KEPT_TASKS_CACHE_MS) {
      const own = Array.from(this.#kept.keys(), (kept) => this.#taskLockName(kept));
      const isHeld = (name: string): boolean => {
        const lock = lockInFolder(join(this.#folder, name));
        return !own.includes(name) && lock.livenessOf(lock.holder() ?? "") === "alive";
      };
      const names = unlessMissing(() => readdirSync(this.#folder))?.filter((name) => name.startsWith(TASK_PREFIX));
      this.#keptByOthers = { locks: new Set(names?.filter(isHeld)), at: performance.now() };
    }
    const { locks } = this.#keptByOthers;
    return locks.size > 0 && locks.has(this.#taskLockName(task));
  }

  #tryEnter(queue: string): boolean {
    const lock = this.#tryLock(this.#nameOf(queue));
    if (!lock) return false;
    this.#entered.set(queue, lock);
    // The run that has just left may have kept some tasks.
    this.#keptByOthers.at = Number.NEGATIVE_INFINITY;
    return true;
  }

  #tryLock(name: string): Lock | undefined {
    provideRunsFolder(dirname(this.#folder));
    const lock = lockInFolder(join(this.#folder, name));
    const holder = lock.holder();
    // The server's leases keep jobs safe; this is only a courtesy. So an owner that cannot be seen is not waited for.
    if (holder !== undefined && lock.livenessOf(holder) !== "alive") lock.evict(holder);
    if (lock.tryTake()) return lock;
    lock.discardStandby();
    return undefined;
  }

  #taskLockName(task: string): string {
    return TASK_PREFIX + this.#nameOf(task);
  }

  #nameOf(subject: string): string {
    return `${encodeURIComponent(`${this.#connection}:${subject}`).slice(0, 100)}.lock`;
  }
}

export function provideRunsFolder(home: string): void {
  const folder = join(home, "runs");
  mkdirSync(home, { recursive: true, mode: 0o700 });
  provideFolder(folder, accessIn(folder));
}

/** A lock in the home's `runs` folder. */
export function lockInFolder(path: string): Lock {
  return new Lock(path, { access: () => accessIn(dirname(path)) });
}

function accessIn(folder: string): Access {
  return { ...accessOf(folder), mode: 0o600 };
}
