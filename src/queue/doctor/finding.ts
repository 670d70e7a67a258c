import { isJobqError, messageOf } from "../../model/errors.js";

/** Only `failed` fails the doctor. A `warning` may well be what the user means. */
export interface Finding {
  readonly check: string;
  readonly state: "ok" | "warning" | "failed" | "skipped";
  readonly detail: string;
  readonly cure?: string;
}

/** `look` says what it found, or throws what is wrong. */
export async function attempt(check: string, look: () => string | Promise<string>): Promise<Finding> {
  try {
    return { check, state: "ok", detail: await look() };
  } catch (error) {
    return failure(check, error);
  }
}

export function failure(check: string, error: unknown): Finding {
  const cure = (isJobqError(error) && error.advice) || "Correct that, then run the doctor again.";
  return { check, state: "failed", detail: messageOf(error), cure };
}
