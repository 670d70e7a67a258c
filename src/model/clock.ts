// What jobq can tell about a clock that was fast and has been corrected.
import { MINUTE } from "../util/duration.js";
import type { JobRecord } from "./job.js";

/** The clocks of machines that share a queue may differ by this much. A time that is further ahead was misdated. */
export const CLOCK_TOLERANCE = 5 * MINUTE;

/** Whether the job's last attempt, and so the start of its backoff, is dated in the future. */
export function hasMisdatedBackoff({ errors }: JobRecord, now: number): boolean {
  return (errors?.at(-1)?.at ?? 0) > now + CLOCK_TOLERANCE;
}
