import type { Connection } from "../../queue/wiring/connection.js";
import { age, SECOND } from "../../util/duration.js";
import { complain } from "../output/streams.js";
import type { AddFlags } from "./flags.js";

/** A script may give the present time, which is a little past once jobq has started. */
const JUST_NOW = 10 * SECOND;

/** The flags of `add` and `edit` that are valid, and yet probably not what was meant. */
export function warnAboutFlags({ at, account }: Pick<AddFlags, "at" | "account">, { tasks }: Connection): void {
  if (at instanceof Date && at.getTime() < Date.now() - JUST_NOW)
    complain(`warning: --at is in the past, by ${age(at.getTime())}`, "The job is due now.");
  const missing = account === undefined ? undefined : tasks.accounts.whyMissing(account.toLowerCase());
  if (missing) complain(`warning: ${missing.message}`, `A run holds the mail. ${missing.advice}`);
}
