import { parse as parseSlowly } from "lossless-json";
import { InputError } from "../../model/errors.js";
import { MEGABYTE } from "../../model/limits.js";
import { refuseDeepNesting } from "./limits.js";

/** The parser that explains a fault takes many times the text's size in memory. */
const LONGEST_EXPLAINED = 4 * MEGABYTE;

export interface Position {
  line: number;
  column: number;
}

/** `JSON.parse`, with an InputError that gives the line and column. `start` is where `text` begins in its file. */
export function parseJson(text: string, start: () => Position = () => ({ line: 1, column: 1 })): unknown {
  refuseDeepNesting(text);
  try {
    return JSON.parse(text);
  } catch (error) {
    const { problem, offset } = text.length > LONGEST_EXPLAINED ? faultIn(error as Error) : findFault(text);
    const before = text.slice(0, offset);
    throw syntaxError(commonMistake(before, text.slice(offset)) ?? problem, positionAfter(before, start()));
  }
}

export function syntaxError(problem: string, { line, column }: Position): InputError {
  return new InputError(`invalid JSON at line ${line}, column ${column}: ${problem}`);
}

function positionAfter(text: string, start: Position): Position {
  const lines = text.split("\n");
  return {
    line: start.line + lines.length - 1,
    column: (lines.at(-1)?.length ?? 0) + (lines.length > 1 ? 1 : start.column),
  };
}

/** V8's own messages often lack a position, and quote the text around it, which may be the body of a mail. */
function findFault(text: string): { problem: string; offset: number } {
  try {
    parseSlowly(text, null, { onDuplicateKey: () => undefined });
  } catch (error) {
    const [, problem, offset] = /^(.*) at position (\d+)$/s.exec((error as Error).message) ?? [];
    if (problem)
      return {
        problem: problem.replace(/^[A-Z](?=[a-z])/, (initial) => initial.toLowerCase()),
        offset: Number(offset),
      };
  }
  return { problem: "the value that starts here is malformed", offset: 0 };
}

/** Names the common mistakes in JSON that was typed by hand, from the text on either side of the fault. */
function commonMistake(before: string, after: string): string | undefined {
  if (/^(\/[/*]|#)/.test(after)) return "JSON allows no comments";
  if (/^[\]}]/.test(after) && before.trimEnd().endsWith(",")) return "JSON allows no comma after the last item";
  return /^['“”‘’]/.test(after) ? 'JSON needs straight double quotes (")' : undefined;
}

function faultIn({ message }: Error): { problem: string; offset: number } {
  const offset = /in JSON at position (\d+)/.exec(message)?.[1];
  return {
    problem: `the ${offset ? "text here" : "value that starts here"} is malformed`,
    offset: Number(offset ?? 0),
  };
}
