import type { Fields } from "../../codec/fields.js";
import { InputError } from "../../util/errors.js";
import { nearest } from "../../util/nearest.js";
import { isObject } from "../../util/objects.js";
import { shorten, showInvisible } from "../../util/text.js";

export const ADDRESS_FIELDS = ["email", "cc", "bcc", "replyTo", "from", "bounceTo"];

/**
 * Applications keep fields of their own in a job's data, so an unknown field is left alone. But a field that was surely
 * meant as a known one is refused. For example, ignoring `bbc` would send the mail without its copy.
 */
export function refuseNearMisses(fields: Fields, known: readonly string[], otherNames: Record<string, string>): void {
  for (const [name, value] of Object.entries(fields)) {
    const couldBeContent = typeof value === "string" || (typeof value === "object" && value !== null);
    if (!couldBeContent || known.includes(name)) continue;
    const typed = name.toLowerCase().replace(/[\s_-]/g, "");
    const meant = Object.hasOwn(otherNames, typed) ? otherNames[typed] : nearest(typed, known, 1);
    if (!meant) continue;
    const isOtherSpelling = Object.hasOwn(otherNames, typed) || typed === meant.toLowerCase();
    if (isOtherSpelling || isPlausibleValue(meant, value, fields))
      throw new InputError(`unknown field "${showInvisible(shorten(name, 40))}"; did you mean "${meant}"?`);
  }
}

/** Many words are one letter from a field's name, as `form`, `ccy` and `next` are. The value tells which was meant. */
function isPlausibleValue(field: string, value: unknown, fields: Fields): boolean {
  if (ADDRESS_FIELDS.includes(field))
    return [value].flat().some((item) => typeof item === "string" && item.includes("@"));
  if (field === "text") return !fields.text && !fields.message;
  if (field === "subject" || field === "message") return !fields[field];
  return field !== "headers" || isObject(value);
}
