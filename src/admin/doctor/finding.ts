import { statSync } from "node:fs";
import { dirname } from "node:path";
import { type Draft, inOneLine } from "../../monitor/status/health/condition.js";
import { isJobqError, messageOf } from "../../util/errors.js";

/** The result of one check. Only `failed` fails the doctor, since the user may intend what a `warning` describes. */
export interface Finding {
  readonly check: string;
  readonly state: "ok" | "warning" | "failed" | "skipped";
  readonly detail: string;
  readonly cure?: string;
}

/** `inspect` returns the detail of a check that passed, or throws the error that fails it. */
export async function runCheck(check: string, inspect: () => string | Promise<string>): Promise<Finding> {
  try {
    return { check, state: "ok", detail: await inspect() };
  } catch (error) {
    return failure(check, error);
  }
}

export function failure(check: string, error: unknown): Finding {
  const cure = (isJobqError(error) && error.advice) || "Correct that, then run the doctor again.";
  return { check, state: "failed", detail: messageOf(error), cure };
}

const STATES = { problem: "failed", warning: "warning", info: "ok" } as const;

/** A file conflict fails the doctor too, because nobody can intend a conflict and it never ends by itself. */
export function findingOf(condition: Draft): Finding {
  const { code, severity, schedule, cure } = condition;
  const detail = inOneLine(condition);
  if (code === "file-conflict") return { check: "queue", state: "failed", detail, cure };
  return { check: schedule === undefined ? "jobs" : `schedule ${schedule}`, state: STATES[severity], detail, cure };
}

/** Whether any user can reach the file and read or write it. */
export function isOpenToAll(path: string): boolean {
  if (((statSync(path, { throwIfNoEntry: false })?.mode ?? 0) & 0o006) === 0) return false;
  for (let folder = dirname(path); folder !== dirname(folder); folder = dirname(folder))
    if ((statSync(folder).mode & 0o001) === 0) return false;
  return true;
}
