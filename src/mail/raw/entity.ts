// A message, or one of its MIME parts, as "byte text": a Latin-1 string, with one character for each byte.
// jobq splits a raw message with its own code, because the bytes must survive, and `sendmail` must start as fast as
// `add`. `postal-mime` is used only to show a mail.
import { isUtf8 } from "node:buffer";
import { createRequire } from "node:module";
import { MEGABYTE, megabytes } from "../../model/limits.js";
import { InputError } from "../../util/errors.js";

export interface Field {
  /** In lower case. */
  readonly name: string;
  /** The name, the colon and the value, with CRLF at each fold and none at the end. */
  readonly text: string;
}

export interface Entity {
  readonly fields: readonly Field[];
  readonly body: string;
}

const MAX_HEADER_BYTES = MEGABYTE;
const FIELD_NAME = /([!-9;-~]{1,900})[ \t]*:/y;
const FIELD_END = /\n(?![ \t])/g;
const BLANK_LINE = /\r*\n/y;

/** As in Postfix, the body begins after a blank line, or at the first line that is not a header. */
export function splitEntity(bytes: string): Entity {
  const fields: Field[] = [];
  const matchAt = (pattern: RegExp, at: number): RegExpExecArray | null => {
    pattern.lastIndex = at;
    return pattern.exec(bytes);
  };
  let at = 0;
  for (let start = matchAt(FIELD_NAME, at); start; start = matchAt(FIELD_NAME, at)) {
    const end = matchAt(FIELD_END, at)?.index ?? bytes.length;
    if (end > MAX_HEADER_BYTES)
      throw new InputError(`the message's headers are larger than the limit of ${megabytes(MAX_HEADER_BYTES)}`);
    const [label, name = ""] = start;
    // A lone CR would be sent as a line break, and so would start a header of its own.
    const lines = bytes.slice(at + label.length, end).split("\n");
    const value = lines.map((line) =>
      line.replace(/[\r\0]+/g, (run, index) => (index + run.length < line.length ? " " : "")),
    );
    fields.push({ name: name.toLowerCase(), text: `${name}:${value.join("\r\n")}` });
    at = end + 1;
  }
  return { fields, body: bytes.slice(at + (matchAt(BLANK_LINE, at)?.[0].length ?? 0)) };
}

export function joinEntity({ fields, body }: Entity): string {
  return `${fields.map(({ text }) => `${text}\r\n`).join("")}\r\n${body}`;
}

/** A multipart body as its preamble, then each delimiter and what follows it. */
export function splitAtBoundary(body: string, boundary: string, maxPieces = Number.POSITIVE_INFINITY): string[] {
  const pieces: string[] = [];
  let start = 0;
  for (const { 0: line, index } of body.matchAll(/(?:^|\r?\n)--[^\r\n]*(?=\r*\n|$)/g)) {
    if (line.trim() !== `--${boundary}` && line.trim() !== `--${boundary}--`) continue;
    if (pieces.push(body.slice(start, index), line) >= maxPieces) break;
    start = index + line.length;
  }
  return [...pieces, body.slice(start)].slice(0, maxPieces);
}

export function field(name: string, value: string): Field {
  return { name: name.toLowerCase(), text: `${name}: ${value}` };
}

/** Puts `replacement` in the place of the fields of its name, or else at the end. */
export function withField(fields: readonly Field[], replacement: Field): Field[] {
  const first = fields.findIndex(({ name }) => name === replacement.name);
  const others = fields.filter(({ name }) => name !== replacement.name);
  others.splice(first === -1 ? others.length : first, 0, replacement);
  return others;
}

/** The field's name as it was written. */
export function labelOf({ name, text }: Field): string {
  return text.slice(0, name.length);
}

/** Unfolded, and still byte text. */
export function bytesOf({ name, text }: Field): string {
  return text
    .slice(name.length + 1)
    .replace(/\r\n/g, "")
    .replace(/^[ \t]+|(?<![ \t])[ \t]+$/g, "");
}

/** The first field of this name, as byte text. Undefined if it is missing or empty. */
export function headerOf({ fields }: Pick<Entity, "fields">, name: string): string | undefined {
  const found = fields.find((other) => other.name === name);
  return (found && bytesOf(found)) || undefined;
}

export function parameterOf(header: string, name: string): string | undefined {
  const parameters = [...header.matchAll(/;\s*([\w*-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s;]+))/g)];
  const found = parameters.find(([, key]) => key?.toLowerCase() === name);
  return found?.[2] ?? found?.[3];
}

/** A header has no charset of its own. Programs write it in UTF-8, or else in the charset of the entity's body. */
export function headerText(bytes: string, entity: Pick<Entity, "fields">): string {
  const buffer = Buffer.from(bytes, "latin1");
  if (isUtf8(buffer)) return buffer.toString();
  const charset = parameterOf(headerOf(entity, "content-type") ?? "", "charset") ?? "";
  try {
    return new TextDecoder(charset, { fatal: true }).decode(buffer, { stream: true });
  } catch {
    return new TextDecoder("windows-1252").decode(buffer, { stream: true });
  }
}

/** Decodes RFC 2047's `=?utf-8?Q?...?=`. The package is loaded only for text that has such a word. */
export function decodeWords(text: string): string {
  if (!text.includes("=?")) return text;
  const postalMime: typeof import("postal-mime") = createRequire(import.meta.filename)("postal-mime");
  return postalMime.decodeWords(text);
}
