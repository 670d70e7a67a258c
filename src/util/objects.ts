import { UsageError } from "./errors.js";
import { nearestOrAll } from "./nearest.js";

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Refuses unknown options from plain JavaScript: if ignored, a misspelt one could send a job to the wrong queue. */
export function checkOptions(options: unknown, known: readonly string[], method: string): void {
  if (!isObject(options)) throw new UsageError(`${method} takes an object with any of: ${known.join(", ")}`);
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown === undefined) return;
  throw new UsageError(`${method} has no option "${unknown}"; ${nearestOrAll(unknown, known)}`);
}
