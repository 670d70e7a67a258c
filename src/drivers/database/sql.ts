// The driver uses no query builder, because its few statements differ by dialect anyway, and users then install one
// package.
import { inBatches } from "../../util/group.js";

export type Value = string | number | null;

/** A statement, or part of one. Its values travel apart from its text, so no value can be read as SQL. */
export class Sql {
  /** There is a value between each piece of text and the next. */
  readonly #pieces: string[] = [""];
  readonly values: Value[] = [];

  constructor(texts: readonly string[], parts: readonly (Sql | Value)[] = []) {
    texts.forEach((text, index) => {
      this.#pieces[this.#pieces.length - 1] += text;
      if (index < parts.length) this.#append(parts[index] ?? null);
    });
  }

  /** `placeholder` is given the position of each value, from 1. */
  text(placeholder: (position: number) => string = () => "?"): string {
    return this.#pieces.reduce((text, piece, position) => text + placeholder(position) + piece);
  }

  #append(part: Sql | Value): void {
    if (!(part instanceof Sql)) {
      this.values.push(part);
      this.#pieces.push("");
      return;
    }
    part.#pieces.forEach((piece, index) => {
      this.#pieces[this.#pieces.length - 1] += piece;
      if (index < part.values.length) this.#append(part.values[index] ?? null);
    });
  }
}

export function sql(texts: TemplateStringsArray, ...parts: (Sql | Value)[]): Sql {
  return new Sql(texts, parts);
}

/** Only for text that jobq itself wrote or checked. */
export function verbatim(text: string | number): Sql {
  return new Sql([String(text)]);
}

export function joined(parts: readonly (Sql | Value)[], separator = ", "): Sql {
  return new Sql(["", ...parts.map((_, index) => (index + 1 < parts.length ? separator : ""))], parts);
}

/** The most rows that one statement names or returns: well under every dialect's limit on values. */
export const BATCH_ROWS = 500;

/** Splits `items` into batches that each fit one statement. */
export function batches<Item>(items: readonly Item[]): Item[][] {
  return inBatches(items, BATCH_ROWS);
}
