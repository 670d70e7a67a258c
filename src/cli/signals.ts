import { complain, isTerminal } from "./output/streams.js";

/** The reason with which a watching run is stopped when its successor goes on. Nobody is waiting for it to end. */
export const REPLACED = "replaced";

/** Says why the process has not ended yet, after a first signal. */
export function explainWait(what: string): void {
  const again = isTerminal("stderr") ? "Press Ctrl-C again" : "Send the signal again";
  complain(`stopping: waiting for ${what}`, `${again} to stop at once. No job is lost either way.`);
}

/** The first signal lets the jobs in flight finish. A second one gets the default treatment, and ends the process. */
export function stopOnSignals(): AbortSignal {
  const stop = new AbortController();
  const onSignal = (): void => {
    process.off("SIGINT", onSignal).off("SIGTERM", onSignal);
    stop.abort();
  };
  process.on("SIGINT", onSignal).on("SIGTERM", onSignal);
  return stop.signal;
}
