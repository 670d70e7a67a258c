import { age, formatDuration } from "../../util/duration.js";
import { printable } from "../../util/text.js";
import { isoTime } from "../../util/time.js";
import type { Colour, Paint } from "../output/colour.js";

/** A field with no value is left out. A field with an empty label continues the field before it. */
export type LabelledValue = readonly [label: string, value: string | undefined, colour?: Colour];

/** Labels and values in two columns. Values are made printable, and never cut. */
export function fieldLines(fields: readonly LabelledValue[], paint: Paint): string[] {
  const shown = fields.filter(([, value]) => value !== undefined);
  const width = Math.max(...shown.map(([label]) => label.length));
  return shown.map(([label, value = "", colour]) =>
    `${paint("bold", label.padEnd(width))}  ${paint(colour, printable(value))}`.trimEnd(),
  );
}

/** `2027-04-03 09:00:00`, in this machine's zone. */
export function localTime(at: number): string {
  const shifted = at - new Date(at).getTimezoneOffset() * 60_000;
  return isoTime(shifted).slice(0, 19).replace("T", " ");
}

export function timeAndAge(at: number): string {
  return `${localTime(at)} (${at > Date.now() ? `in ${formatDuration(at - Date.now())}` : `${age(at)} ago`})`;
}

export function isoOrNull(at: number | undefined): string | null {
  return at === undefined ? null : isoTime(at);
}
