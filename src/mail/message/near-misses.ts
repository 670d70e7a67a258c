import type { Fields } from "../../codec/fields.js";
import { InputError } from "../../model/errors.js";
import { nearest } from "../../util/nearest.js";
import { shorten, showInvisible } from "../../util/text.js";

/**
 * Applications keep fields of their own in a job's data, so an unknown one is left alone. But one that was surely
 * meant as a known field is refused: to ignore `bbc` would be to send the mail without its copy.
 */
export function refuseNearMisses(fields: Fields, known: readonly string[], otherNames: Record<string, string>): void {
  for (const [name, value] of Object.entries(fields)) {
    const couldBeContent = typeof value === "string" || (typeof value === "object" && value !== null);
    if (!couldBeContent || known.includes(name)) continue;
    const typed = name.toLowerCase().replace(/[\s_-]/g, "");
    const meant = Object.hasOwn(otherNames, typed) ? otherNames[typed] : nearest(typed, known, 1);
    if (meant) throw new InputError(`unknown field "${showInvisible(shorten(name, 40))}"; did you mean "${meant}"?`);
  }
}
