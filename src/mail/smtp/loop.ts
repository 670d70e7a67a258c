// Finds a loop before any mail goes round it. A jobq listener offers the SMTP command `XLOOP MARK,MARK <SENDER>`, in
// which each mark stands for an account that the question has passed. The listener works out which of its accounts
// would carry that sender's mail. If that account's mark is in the list, it answers 554. Otherwise it adds the mark, and
// puts the question to the account's own relay, if that is a jobq listener too.
import { statSync } from "node:fs";
import { hostname } from "node:os";
import { dirname } from "node:path";
import { unlessThrows } from "../../util/errors.js";
import { sha256 } from "../../util/hash.js";
import { systemFile } from "../raw/machine.js";

export const LOOP_COMMAND = "XLOOP";
/** RFC 3463's code for a routing loop. */
export const LOOP_STATUS = "554 5.4.6";

const QUESTION = new RegExp(`^${LOOP_COMMAND} ([\\w,]+) <(.*)>$`, "i");
const MARK_LENGTH = 16;

export interface LoopQuestion {
  readonly marks: readonly string[];
  /** Empty for an account with no SMTP_FROM. */
  readonly sender: string;
}

/** The relay says that mail would go round in a loop. */
export class LoopError extends Error {}

export function writeQuestion({ marks, sender }: LoopQuestion): string {
  return `${LOOP_COMMAND} ${marks.join()} <${sender}>`;
}

export function readQuestion(line: string): LoopQuestion | undefined {
  const [, marks, sender = ""] = QUESTION.exec(line) ?? [];
  return marks === undefined ? undefined : { marks: marks.split(","), sender };
}

/**
 * Identifies one account of one queue, and reveals nothing about either. Two accounts with the same mark would be
 * mistaken for a loop, so the mark also differs between clones of a machine, and between containers with the same name
 * and paths.
 */
export function markOf(envFile: string, queue = ""): string {
  const folder = unlessThrows(() => statSync(dirname(envFile)));
  const machine = [hostname(), systemFile("/proc/sys/kernel/random/boot_id")];
  return sha256(JSON.stringify([machine, folder?.dev, folder?.ino, envFile, queue])).slice(0, MARK_LENGTH);
}
