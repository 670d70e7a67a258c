// Job data is carried as JSON text and never rebuilt from parsed values. That is what keeps 18-digit integers,
// `1.0`, the order of numeric keys and `__proto__` exactly as they were given.
// Everything here expects text that is already known to be valid JSON.

export const QUOTE = 0x22;
export const COMMA = 0x2c;
const COLON = 0x3a;
export const NEWLINE = 0x0a;
export const OPEN_ARRAY = 0x5b;
export const CLOSE_ARRAY = 0x5d;
export const BACKSLASH = 0x5c;

export const opens = (code: number): boolean => code === 0x7b || code === 0x5b;
export const closes = (code: number): boolean => code === 0x7d || code === 0x5d;

/** The members of a JSON object, each value as its own text. As in `JSON.parse`, a repeated key's last value wins. */
export function membersOf(object: string): Map<string, string> {
  return new Map(entriesOf(object));
}

/** The path of each key that is there twice with different values, down to `levels` objects deep. */
export function repeatedKeys(json: string, levels: number): string[][] {
  if (levels === 0 || !json.startsWith("{")) return [];
  const entries = entriesOf(json);
  const last = new Map(entries);
  return entries.flatMap(([key, value]) => {
    const winner = last.get(key) as string;
    if (value !== winner && compact(value) !== compact(winner)) return [[key]];
    return repeatedKeys(value, levels - 1).map((path) => [key, ...path]);
  });
}

function entriesOf(object: string): [key: string, value: string][] {
  const members: [string, string][] = [];
  let key = "";
  let depth = 0;
  let valueStart: number | undefined;
  for (let at = 0; at < object.length; at++) {
    const code = object.charCodeAt(at);
    if (code === QUOTE) {
      const end = closingQuote(object, at);
      if (valueStart === undefined) key = unquote(object, at, end);
      at = end;
    } else if (opens(code)) {
      depth++;
    } else if (depth > 1) {
      if (closes(code)) depth--;
    } else if (code === COLON) {
      valueStart = at + 1;
    } else if (valueStart !== undefined && (code === COMMA || closes(code))) {
      members.push([key, object.slice(valueStart, at).trim()]);
      valueStart = undefined;
    }
  }
  return members;
}

/** How many arrays and objects deep the value goes. */
export function nestingOf(json: string): number {
  let depth = 0;
  let deepest = 0;
  for (let at = 0; at < json.length; at++) {
    const code = json.charCodeAt(at);
    if (code === QUOTE) at = closingQuote(json, at);
    else if (opens(code)) deepest = Math.max(deepest, ++depth);
    else if (closes(code)) depth--;
  }
  return deepest;
}

/** The same value on one line, with no space between its tokens. */
export function compact(json: string): string {
  let kept = "";
  let from = 0;
  for (let at = 0; at < json.length; at++) {
    const code = json.charCodeAt(at);
    if (code === QUOTE) {
      at = closingQuote(json, at);
    } else if (code <= 0x20) {
      kept += json.slice(from, at);
      from = at + 1;
    }
  }
  return kept + json.slice(from);
}

/** Rewrites the stretches of `json` that lie between its strings. */
export function replaceOutsideStrings(json: string, replace: (stretch: string) => string): string {
  let result = "";
  let from = 0;
  for (let quote = json.indexOf('"'); quote !== -1; quote = json.indexOf('"', from)) {
    const end = closingQuote(json, quote) + 1;
    result += replace(json.slice(from, quote)) + json.slice(quote, end);
    from = end;
  }
  return result + replace(json.slice(from));
}

function closingQuote(json: string, opening: number): number {
  for (let quote = json.indexOf('"', opening + 1); quote !== -1; quote = json.indexOf('"', quote + 1)) {
    let backslashes = 0;
    while (json.charCodeAt(quote - 1 - backslashes) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return quote;
  }
  return json.length;
}

function unquote(json: string, opening: number, closing: number): string {
  const inside = json.slice(opening + 1, closing);
  return inside.includes("\\") ? JSON.parse(`"${inside}"`) : inside;
}
