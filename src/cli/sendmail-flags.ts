// sendmail's arguments, read as Postfix reads them.
import type { Submission } from "../mail/index.js";
import { UsageError } from "../util/errors.js";
import { shorten } from "../util/text.js";

export interface SendmailFlags extends Submission {
  mode: "message" | "smtp" | "list" | "nothing";
  endsAtDot: boolean;
  queue?: string;
  key?: string;
  keyFor?: string;
}

const LONG_FLAGS = { "--account": "smtpAccount", "--queue": "queue", "--key": "key", "--key-for": "keyFor" } as const;
const WITH_VALUE = "ABCFLNORVXbefhopr";
/** Of these, only -i, -t and -I mean anything. */
const WITHOUT_VALUE = "GIUcimntvx";
/** jobq has no alias database to build, and no host status to print or purge. */
const MODES: Record<string, SendmailFlags["mode"]> = {
  m: "message",
  s: "smtp",
  p: "list",
  i: "nothing",
  h: "nothing",
  H: "nothing",
};

export function readSendmailFlags(args: readonly string[]): SendmailFlags {
  const flags: SendmailFlags = { mode: "message", endsAtDot: true };
  const rest = [...args];
  while (/^-./.test(rest[0] ?? "")) {
    const word = rest.shift() as string;
    if (word === "--") return { ...flags, to: rest };
    const takeValue = (flag: string): string => rest.shift() ?? refuse(`${flag} needs a value`);
    if (word.startsWith("--")) readLongFlag(word, flags, takeValue);
    else readLetters(word, flags, takeValue);
  }
  // From the first recipient on, nothing is a flag, so no address can pass for one.
  const dashes = rest.indexOf("--");
  const late = rest.slice(0, dashes === -1 ? undefined : dashes).find((word) => /^-[^@]*$/.test(word));
  if (late) refuse(`${shorten(late, 40)} comes after a recipient`, "Flags go first.");
  return { ...flags, to: rest.filter((_, index) => index !== dashes) };
}

function readLetters(word: string, flags: SendmailFlags, takeValue: (flag: string) => string): void {
  for (let at = 1; at < word.length; at++) {
    const letter = word.charAt(at);
    const attached = word.slice(at + 1);
    if (letter === "q") {
      // An interval between queue runs is ignored.
      if (!/^\d/.test(attached)) refuse("-q is not supported", "To send what is queued, use: jobq run");
      return;
    }
    if (WITH_VALUE.includes(letter)) {
      applyValue(letter, attached || takeValue(`-${letter}`), flags);
      return;
    }
    if (!WITHOUT_VALUE.includes(letter)) refuse(`unknown flag -${letter}`);
    if (letter === "i") flags.endsAtDot = false;
    if (letter === "t") flags.recipientsFromHeaders = true;
    if (letter === "I") flags.mode = "nothing";
  }
}

function applyValue(letter: string, value: string, flags: SendmailFlags): void {
  if (letter === "f" || letter === "r") flags.from = value;
  if (letter === "F") flags.fromName = value;
  if (letter === "o" && value === "i") flags.endsAtDot = false;
  if (letter !== "b") return;
  flags.mode =
    MODES[value.charAt(0)] ?? refuse(`-b${shorten(value, 40)} is not supported`, "There are -bm, -bs and -bp.");
}

/** Web forms have let visitors add to sendmail's flags, so none that follows the first can name a file. */
function readLongFlag(word: string, flags: SendmailFlags, takeValue: (flag: string) => string): void {
  const [, name = "", value] = /^([^=]*)(?:=(.*))?$/s.exec(word) ?? [];
  if (/^--(home|file|connection|wrapper|help)$/.test(name))
    refuse(`${name} must come before sendmail's own flags`, `Write: jobq sendmail ${name} ...`);
  const option = LONG_FLAGS[name as keyof typeof LONG_FLAGS] ?? refuse(`unknown flag ${shorten(name, 40)}`);
  flags[option] = value ?? takeValue(name);
}

function refuse(problem: string, advice = "Run jobq sendmail --help to see the flags."): never {
  throw new UsageError(problem, `Nothing was queued. ${advice}`);
}
