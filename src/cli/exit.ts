// How a command ends: its exit code, an error, or a signal.
import { CommanderError } from "commander";
import { type ErrorCode, isJobqError, messageOf } from "../util/errors.js";
import { isTerminal, OutputClosed, warn } from "./output/streams.js";

/** The codes above 1 are from sysexits.h. */
export const EXIT = {
  ok: 0,
  failed: 1,
  usage: 64,
  badInput: 65,
  unavailable: 69,
  bug: 70,
  storage: 74,
  timedOut: 75,
  settings: 78,
} as const;

const EXIT_FOR: Record<ErrorCode, number> = {
  JOB_FAILED: EXIT.failed,
  USAGE: EXIT.usage,
  UNSUPPORTED: EXIT.usage,
  BAD_INPUT: EXIT.badInput,
  DAMAGED_QUEUE: EXIT.badInput,
  UNAVAILABLE: EXIT.unavailable,
  STORAGE: EXIT.storage,
  SETTINGS: EXIT.settings,
};

/** Tells the user of the error that ended the command, and sets the exit code. */
export function reportError(error: unknown): void {
  if (error instanceof OutputClosed) return;
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? EXIT.ok : EXIT.usage;
  } else if (isJobqError(error)) {
    warn(error.message, error.advice);
    process.exitCode = EXIT_FOR[error.code];
  } else {
    const where = error instanceof Error ? /^ +(at .*)$/m.exec(error.stack ?? "")?.[1] : undefined;
    warn(
      `unexpected error: ${messageOf(error)}`,
      `Stored jobs are safe. This is a fault in jobq or in a custom driver, ${where ?? "somewhere"}`,
    );
    process.exitCode = EXIT.bug;
  }
}

/** Says why the process has not ended yet, after a first signal. */
export function explainWait(what: string): void {
  const again = isTerminal("stderr") ? "Press Ctrl-C again" : "Send the signal again";
  warn(`stopping: waiting for ${what}`, `${again} to stop at once. No job is lost either way.`);
}

/**
 * The first signal lets the jobs in flight finish. A second one gets the default treatment, and ends the process.
 * SIGHUP never counts as the second: a terminal that closes can send several, and Node does not heed `nohup`.
 */
export function stopOnSignals(): AbortSignal {
  const stop = new AbortController();
  const onSignal = (): void => {
    process.off("SIGINT", onSignal).off("SIGTERM", onSignal);
    stop.abort();
  };
  process.on("SIGINT", onSignal).on("SIGTERM", onSignal).on("SIGHUP", onSignal);
  return stop.signal;
}
