// The `.env` format. dotenv's parser is not used because it passes over what it cannot read, cuts a password short
// at a `#`, and has no way to write a value that holds every kind of quote.
import { InputError } from "../util/errors.js";
import { type Guard, throwFaults, VARIABLES } from "./faults.js";

const ASSIGNMENT = /^(?:export\s+)?([A-Za-z_][\w.]*)\s*=(.*)$/s;
/** In a line that cannot be read, the variable that was probably meant. */
const FIRST_WORD = /(?!export\s)\b\w+/;
const QUOTED = /^(?:'([^']*)'|"((?:[^"\\]|\\.)*)")(\s+#.*)?$/s;
const INNER_QUOTE_ADVICE = `Put a value that holds ' in double quotes, and write " as \\" there. A comment needs a space before its #.`;
const MAY_HOLD_SECRET = /PASS|MAY_HOLD_SECRET|TOKEN|KEY|URL/;

export function parseEnvFile(text: string, guard: Guard = throwFaults): Record<string, string> {
  const assignments = text.split(/\r\n?|\n/).flatMap((line, index) => {
    const trimmed = line.trim();
    if (trimmed === "" || trimmed.startsWith("#")) return [];
    const names = [FIRST_WORD.exec(trimmed)?.[0].toUpperCase() ?? ""];
    return guard({ key: VARIABLES, names }, () => [readLine(trimmed, `line ${index + 1}`)]) ?? [];
  });
  return Object.fromEntries(assignments);
}

/** No message quotes the line, since it may hold a password. */
function readLine(line: string, place: string): [name: string, value: string] {
  const [, name, value = ""] = ASSIGNMENT.exec(line) ?? [];
  if (name === undefined) throw new InputError(`${place} is not of the form NAME=value`);
  if (/^(smtp|jobq)_/i.test(name) && name !== name.toUpperCase())
    throw new InputError(`${place}: ${name} must be in capitals, as ${name.toUpperCase()}`);
  return [name, readValue(name, value, `${place}: the value of ${name}`)];
}

/** A line that `parseEnvFile` reads back exactly, whatever the value. */
export function formatEnvLine(name: string, value: string): string {
  if (/^[\w@+:,./-]*$/.test(value)) return `${name}=${value}`;
  if (!/['\r\n]/.test(value)) return `${name}='${value}'`;
  return `${name}="${value.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n").replaceAll("\r", "\\r")}"`;
}

function readValue(name: string, written: string, subject: string): string {
  const value = written.trim();
  const quotingAdvice = `Quote all of it, as in ${name}='the value'.`;
  const [, single, double, comment] = QUOTED.exec(value) ?? [];
  // In 'ab' #cd' the last quote may be the one that was meant to end the value.
  const quote = value.charAt(0);
  if (comment?.endsWith(quote) && comment.split(quote).length % 2 === 0)
    throw new InputError(`${subject} has a quote inside its quotes`, INNER_QUOTE_ADVICE);
  if (single !== undefined) return single;
  if (double !== undefined)
    return double.replace(/\\(["\\nr])/g, (_, code: string) => ({ n: "\n", r: "\r" })[code] ?? code);
  // A sender such as "Acme, Inc." <app@example.com> is a bare value that happens to start with a quote.
  if (/^["'].*["'].*>$/.test(value)) return value;
  if (/^(["']).*\1./.test(value))
    throw new InputError(`${subject} goes on after its closing quote`, INNER_QUOTE_ADVICE);
  if (/^["']/.test(value))
    throw new InputError(`${subject} starts with a quote, and does not end with it`, quotingAdvice);
  if (/^[“‘].*[”’]$/.test(value)) throw new InputError(`${subject} is in curly quotes`, "Use straight ones: ' or \".");
  const hash = written.indexOf("#");
  if (hash === -1) return value;
  // After a port, " # words" is a comment. It could be part of a password, though, and a wrong guess can lock the
  // account.
  if (!MAY_HOLD_SECRET.test(name) && /^\s#(\s|$)/.test(written.slice(Math.max(0, hash - 1))))
    return written.slice(0, hash).trim();
  throw new InputError(`${subject} would be cut short at its #`, quotingAdvice);
}
