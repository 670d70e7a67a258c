// The side of a watching run that was started by an outdated one. See succession.ts.
import { messageOf } from "../../model/errors.js";
import type { JobQueue } from "../../queue/job-queue.js";
import { type Order, SUCCESSOR, type WatchMessage } from "./messages.js";
import type { RunOne, WithQueue } from "./watch.js";

export function isSuccessor(): boolean {
  return process.env[SUCCESSOR] !== undefined && process.connected === true;
}

export async function succeed(withQueue: WithQueue, run: RunOne, queues: string | undefined): Promise<void> {
  delete process.env[SUCCESSOR];
  const stop = new AbortController();
  // A terminal sends Ctrl-C to every process of the run, and only the first process counts how often.
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => stop.abort());
  // The first process was killed, or told to stop at once.
  const die = (): void => void process.kill(process.pid, "SIGKILL");
  process.on("disconnect", die);
  const started = new Promise<void>((start) => {
    stop.signal.addEventListener("abort", () => start());
    process.on("message", (order: Order) => (order.kind === "start" ? start() : stop.abort(order.reason)));
  });
  let isReady = false;
  const work = async (queue: JobQueue): Promise<void> => {
    await queue.conditions({ queue: queues });
    isReady = true;
    await report({ kind: "ready" });
    await started;
    queue.on("outdated", (cause) => report({ kind: "outdated", cause }));
    await run(queue, stop.signal);
  };
  try {
    await withQueue(work);
  } catch (error) {
    if (isReady) throw error;
    await report({ kind: "refused", reason: messageOf(error) });
  } finally {
    process.off("disconnect", die).disconnect?.();
  }
}

function report(message: WatchMessage): Promise<void> {
  return new Promise((sent) => process.send?.(message, () => sent()));
}
