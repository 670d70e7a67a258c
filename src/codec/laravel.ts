// What the names and payloads of Laravel's jobs look like.
import type { JobRecord } from "../model/job.js";
import { HOUR } from "../util/duration.js";
import { isObject } from "../util/objects.js";

/** How long a PHP worker is taken to need for one job at most. The app's own `retry_after` is not stored with a job. */
export const MAX_PHP_RUN_MS = 12 * HOUR;

/** A PHP class with its namespace, as in `App\Jobs\Report@archive`. A task of jobq's may have such a name too. */
export function namesPhpClass(taskName: string): boolean {
  return /^\\?[\p{L}_][\p{L}\p{N}_]*(\\[\p{L}_][\p{L}\p{N}_]*)+(@|$)/u.test(taskName);
}

/** Stands in for the name of a job whose payload is elsewhere: Laravel 13 can keep an SQS job's in the app's cache. */
const OVERFLOW = "Illuminate\\Queue\\SqsQueue@overflow";
/** The start of a serialized object, or of what Laravel's encrypter makes of one: `{"iv":` in base64. */
const COMMAND = /"command":"(O:\d+:\\"|eyJpdiI6)/;

/** True of class jobs, whether plain, encrypted or given to a handler of the app's own, and of pointers to payloads. */
export function isSerializedPhp({ taskName, data, original }: JobRecord): boolean {
  if (!taskName.includes("\\")) return false;
  return (
    /^\\?Illuminate\\/.test(taskName) ||
    (data.includes('"commandName":') && COMMAND.test(data)) ||
    COMMAND.test(original ?? "")
  );
}

/** The name of the job in a payload that may be malformed, or "" if it has none. */
export function nameIn(fields: unknown): string {
  if (!isObject(fields)) return "";
  if (typeof fields.job === "string") return fields.job;
  return typeof fields["@pointer"] === "string" ? OVERFLOW : "";
}
