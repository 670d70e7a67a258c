import type { Fields } from "../../codec/fields.js";
import { InputError } from "../../model/errors.js";
import { printable, shorten } from "../../util/text.js";

/**
 * Applications keep fields of their own in a job's data, so an unknown one is left alone. But one that was surely
 * meant as a known field is refused: to ignore `bbc` would be to send the mail without its copy.
 */
export function refuseNearMisses(fields: Fields, known: readonly string[], otherNames: Record<string, string>): void {
  for (const [name, value] of Object.entries(fields)) {
    const couldBeContent = typeof value === "string" || (typeof value === "object" && value !== null);
    if (!couldBeContent || known.includes(name)) continue;
    const typed = name.toLowerCase().replace(/[\s_-]/g, "");
    const meant = Object.hasOwn(otherNames, typed)
      ? otherNames[typed]
      : known.find((field) => withinOneSlip(typed, field.toLowerCase()));
    if (meant) throw new InputError(`unknown field "${printable(shorten(name, 40))}"; did you mean "${meant}"?`);
  }
}

/** One letter added, dropped or changed, or two neighbours swapped. */
function withinOneSlip(typed: string, word: string): boolean {
  let at = 0;
  while (at < word.length && typed[at] === word[at]) at++;
  const restsMatch = (inTyped: number, inWord: number): boolean =>
    typed.slice(at + inTyped) === word.slice(at + inWord);
  const swapped = typed[at] === word[at + 1] && typed[at + 1] === word[at];
  return restsMatch(1, 0) || restsMatch(0, 1) || restsMatch(1, 1) || (swapped && restsMatch(2, 2));
}
