/**
 * What `work` gives within `limit` milliseconds. After that the result is undefined, or with `late` a rejection.
 * While it waits, the timer keeps the process alive.
 */
export function within<T>(limit: number, work: Promise<T>): Promise<T | undefined>;
export function within<T>(limit: number, work: Promise<T>, late: () => Error): Promise<T>;
export function within<T>(limit: number, work: Promise<T>, late?: () => Error): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    // After the event loop was blocked, timers run first. A reply that came meanwhile is read before an immediate runs.
    const timer = setTimeout(() => setImmediate(() => (late ? reject(late()) : resolve(undefined))), limit);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** What `work` gives, or undefined if `signal` is aborted first. */
export function unlessAborted<T>(signal: AbortSignal, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => resolve(undefined);
    if (signal.aborted) giveUp();
    signal.addEventListener("abort", giveUp);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", giveUp));
  });
}

/** Returns a function that starts each piece of work only after the earlier ones have ended, however they ended. */
export function mutex(): <T>(work: () => Promise<T>) => Promise<T> {
  let last: Promise<unknown> = Promise.resolve();
  return (work) => {
    const result = last.then(work);
    last = result.catch(() => {});
    return result;
  };
}

export async function first<Item>(items: AsyncIterable<Item>): Promise<Item | undefined> {
  for await (const item of items) return item;
  return undefined;
}
