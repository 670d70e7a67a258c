import { parse as parseSlowly } from "lossless-json";
import { MAX_NESTING, MEGABYTE } from "../../model/limits.js";
import { InputError } from "../../util/errors.js";
import { nestingOf } from "./scan.js";

/** Deeper text is refused unparsed, since each level takes memory. Up to here, a later check names the field at fault. */
const MAX_PARSED_DEPTH = 250_000;
/** The parser that explains a fault is slow, and takes many times a text's size in memory. */
const MAX_EXPLAINED_LENGTH = 4 * MEGABYTE;

// An unclosed string or comment is matched too, so that the text after it is not searched again and again.
const STRING_OR_COMMENT = /"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|\/\/[^\r\n]*|\/\*[\s\S]*?(?:\*\/|$)/g;
const STRING_OR_TRAILING_COMMA = /"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|,(?=\s*[\]}])(?<![[{,]\s*,)/g;

export interface Position {
  line: number;
  column: number;
}

/** `JSON.parse`, with an InputError that gives the line and column. `start` is where the text begins in its file. */
export function parseJson(text: string, start?: () => Position): unknown {
  if (text.length > MAX_PARSED_DEPTH && nestingOf(text) > MAX_PARSED_DEPTH)
    throw new InputError(`the JSON is nested more than ${MAX_NESTING} levels deep`);
  try {
    return JSON.parse(text);
  } catch (error) {
    const { problem, offset } = findFault(text, error as Error);
    const before = text.slice(0, offset);
    throw syntaxError(commonMistake(before, text.slice(offset)) ?? problem, positionAfter(before, start?.()));
  }
}

/** Turns comments and trailing commas into spaces, so that every line and column stays where it was. */
export function withoutComments(text: string): string {
  const isKept = (match: string): boolean => match.startsWith('"') || (match.startsWith("/*") && !match.endsWith("*/"));
  const blank = (match: string): string => (isKept(match) ? match : match.replace(/[^\n]/g, " "));
  return text.replace(STRING_OR_COMMENT, blank).replace(STRING_OR_TRAILING_COMMA, blank);
}

export function syntaxError(problem: string, { line, column }: Position): InputError {
  return new InputError(`invalid JSON at line ${line}, column ${column}: ${problem}`);
}

function positionAfter(text: string, { line, column }: Position = { line: 1, column: 1 }): Position {
  for (let at = text.indexOf("\n"); at !== -1; at = text.indexOf("\n", at + 1)) line++;
  const lineStart = text.lastIndexOf("\n") + 1;
  return { line, column: (lineStart > 0 ? 1 : column) + text.length - lineStart };
}

/** V8's own messages often lack a position, and quote the text around it, which may be the body of a mail. */
function findFault(text: string, fromV8: Error): { problem: string; offset: number } {
  try {
    if (text.length <= MAX_EXPLAINED_LENGTH) parseSlowly(text, null, { onDuplicateKey: () => undefined });
  } catch (error) {
    const [, problem, offset] = /^(.*) at position (\d+)$/s.exec((error as Error).message) ?? [];
    if (problem)
      return {
        problem: problem.replace(/^[A-Z](?=[a-z])/, (initial) => initial.toLowerCase()),
        offset: Number(offset),
      };
  }
  const offset = Number(/ at position (\d+)/.exec(fromV8.message)?.[1] ?? 0);
  return { problem: `the ${offset > 0 ? "text" : "value that starts"} here is malformed`, offset };
}

/** Names the common mistakes in JSON that was typed by hand, from the text on either side of the fault. */
function commonMistake(before: string, after: string): string | undefined {
  if (/^(\/[/*]|#)/.test(after)) return "JSON allows no comments, and config.json only // and /* */";
  if (/^[\]}]/.test(after) && before.trimEnd().endsWith(",")) return "JSON allows no comma after the last item";
  return /^['“”‘’]/.test(after) ? 'JSON needs straight double quotes (")' : undefined;
}
