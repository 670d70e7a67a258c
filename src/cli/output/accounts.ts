import { isSavedReply } from "../../mail/index.js";
import type { JobQueue } from "../../queue/job-queue.js";
import { type AccountStatus, isNotable } from "../../queue/status/accounts.js";
import { exactDuration } from "../../util/duration.js";
import type { HoldNote } from "../../worker/notes.js";
import type { LabelledValue } from "../reports/format.js";
import { complain } from "./streams.js";

/** The lines of `status` on the mail accounts. */
export function accountFields(accounts: readonly AccountStatus[], holds: readonly HoldNote[]): LabelledValue[] {
  return accounts
    .filter((account) => isNotable(account, accounts))
    .map(({ name, task, relay, saveTo, fault, rateLimit, concurrency, waiting }): LabelledValue => {
      const isHeld = holds.some((hold) => hold.task === task);
      const facts = [
        saveTo === undefined ? (relay ?? fault) : `mail is saved in ${saveTo}, and not sent (SMTP_SAVE_TO)`,
        waiting !== undefined && `${waiting} waiting`,
        isHeld && "held",
        rateLimit && `at most ${rateLimit.jobs}/${exactDuration(rateLimit.window)}`,
        concurrency && `${concurrency} at a time`,
      ];
      return ["Account", `${name}: ${facts.filter(Boolean).join("; ")}`, relay && !isHeld ? undefined : "yellow"];
    });
}

/** A quiet run logs no mail that went well, but on a server a forgotten SMTP_SAVE_TO must not go unnoticed. */
export function warnOfSavedMail(queue: JobQueue): void {
  let hasWarned = false;
  queue.on("done", ({ reply }) => {
    if (hasWarned || !isSavedReply(reply)) return;
    hasWarned = true;
    complain("SMTP_SAVE_TO is set, so mail is saved and not sent", "jobq history names the files.");
  });
}
