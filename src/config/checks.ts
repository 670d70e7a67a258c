// The kinds of value that config.json can hold, and the checks that name the place of a wrong one.
import * as v from "valibot";
import { readDuration } from "../util/duration.js";
import { InputError } from "../util/errors.js";
import { nearestOrAll } from "../util/nearest.js";
import { isObject } from "../util/objects.js";

export type Schema<Output> = v.GenericSchema<unknown, Output>;

export const text = v.pipe(v.string("text"), v.nonEmpty("text that is not empty"));
export const duration = parsedBy("a duration such as 90s, 10m or 7d", (value) => readDuration(value) || undefined);
export const boolean = v.boolean("true or false");
export const anyText = v.string("text");
export const object = v.custom<Record<string, unknown>>(isObject, "an object");
export const count = (expected: string, most: number): Schema<number> =>
  parsedBy(expected, (value) =>
    typeof value !== "object" && /^[1-9]\d*$/.test(String(value)) && Number(value) <= most ? Number(value) : undefined,
  );

/** A schema for any value that `read` can parse. `expected` follows "must be" in the error message. */
export function parsedBy<Output>(expected: string, read: (value: unknown) => Output | undefined): Schema<Output> {
  return v.pipe(
    v.custom<unknown>((value) => read(value) !== undefined, expected),
    v.transform((value) => read(value) as Output),
  );
}

/** Every field is optional, and one that is absent is left out of the result. */
export function checkFields<Shape extends Record<string, Schema<unknown>>>(
  value: unknown,
  shape: Shape,
  path: string,
): { [Key in keyof Shape]?: v.InferOutput<Shape[Key]> } {
  const fields = checkValue(value, object, path);
  checkKeys(fields, Object.keys(shape), path);
  const given = Object.entries(fields).filter(([, field]) => field !== undefined);
  return Object.fromEntries(
    given.map(([key, field]) => [key, checkValue(field, shape[key] as Schema<unknown>, path ? `${path}.${key}` : key)]),
  ) as { [Key in keyof Shape]?: v.InferOutput<Shape[Key]> };
}

export function checkKeys(fields: object, known: string[], path: string): void {
  const unknown = Object.keys(fields).find((key) => !known.includes(key));
  if (unknown === undefined) return;
  throw new InputError(
    `unknown key "${unknown}"${path && ` in ${path}`}; ${nearestOrAll(unknown, known, "known key")}`,
  );
}

/** The value is never quoted, since it may be a password. */
export function checkValue<Output>(value: unknown, schema: Schema<Output>, path: string): Output {
  const result = v.safeParse(schema, value);
  if (result.success) return result.output;
  throw new InputError(`${path} must be ${result.issues[0].message}`);
}
