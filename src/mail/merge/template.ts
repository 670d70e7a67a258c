import { Liquid, type Template as Parsed, toValue, UndefinedVariableError } from "liquidjs";
import { MAX_JOB_BYTES } from "../../model/limits.js";
import { SECOND } from "../../util/duration.js";
import { InputError, messageOf, unlessThrows } from "../../util/errors.js";
import { printable, shorten } from "../../util/text.js";
import type { Row } from "./csv.js";
import { OPERATORS, readValuesStrictly } from "./strict-values.js";

export type Template = (row: Row) => string;

/** Where a template's values come from: a spreadsheet, or the data of a single mail. */
export interface Variables {
  scopeOf(row: Row): Record<string, unknown>;
  /** The first of these names that no row has a value for, if that is known before any is filled in. */
  findUnknown(used: readonly string[]): string | undefined;
  /** What to do about a name that has no value. */
  adviceFor(name: string): string;
}

/** A fault of the template, not of a row, so --skip-invalid does not pass over it. */
export class TemplateError extends InputError {}

const MAX_RENDER_MS = 5 * SECOND;
const READS_FILES = "a template cannot read files";
const SKIPS_ESCAPING = "write {{ }} to put a value in";
const REFUSED_TAGS = {
  include: READS_FILES,
  render: READS_FILES,
  layout: READS_FILES,
  echo: SKIPS_ESCAPING,
  cycle: SKIPS_ESCAPING,
};

/** A Liquid that passes every `{{ }}` through `escapeValue`, unless it ends in `| raw`. */
export function makeEngine(escapeValue: (value: unknown) => string = asText): Liquid {
  const engine = new Liquid({
    outputEscape: escapeValue,
    strictVariables: true,
    // The data of a single mail may lack a value that the template only tests, or gives a default for.
    lenientIf: true,
    strictFilters: true,
    // So that `{% if company %}` is false for an empty cell.
    jsTruthy: true,
    operators: OPERATORS,
    templates: {},
    memoryLimit: MAX_JOB_BYTES,
    renderLimit: MAX_RENDER_MS,
  });
  for (const [name, why] of Object.entries(REFUSED_TAGS)) {
    engine.registerTag(name, {
      parse(): never {
        throw new Error(`{% ${name} %} is not available: ${why}`);
      },
      render(): void {},
    });
  }
  readValuesStrictly(engine);
  return engine;
}

/** A source that is not a valid template is skipped here. `compile` reports it. */
export function variablesIn(sources: readonly unknown[]): Set<string> {
  const engine = makeEngine();
  const templates = sources.filter((source) => typeof source === "string");
  return new Set(templates.flatMap((template) => unlessThrows(() => engine.globalVariablesSync(template)) ?? []));
}

/** A value as `{{ }}` would show it. */
export function asText(value: unknown): string {
  if (Array.isArray(value)) return value.map(asText).join("");
  const plain = toValue(value);
  if (plain?.toString === Object.prototype.toString)
    throw new Error("an object cannot be shown; name one of its fields");
  return String(plain ?? "");
}

/** `variables` and some more, which are worked out for each row. */
export function withVariables(variables: Variables, more: Record<string, (row: Row) => unknown>): Variables {
  return {
    scopeOf: (row) => ({
      ...variables.scopeOf(row),
      ...Object.fromEntries(Object.entries(more).map(([name, valueFor]) => [name, valueFor(row)])),
    }),
    findUnknown: (used) => variables.findUnknown(used.filter((name) => !Object.hasOwn(more, name))),
    adviceFor: (name) => variables.adviceFor(name),
  };
}

/** `label`, such as "the subject", is what errors call the template. */
export function compile(engine: Liquid, source: string, label: string, variables: Variables): Template {
  const templateError = (error: unknown): InputError =>
    new TemplateError(`${label} has a fault: ${printable(shorten(messageOf(error), 300))}`);
  let parsed: Parsed[];
  try {
    parsed = engine.parse(source);
  } catch (error) {
    throw templateError(error);
  }

  const missing = (name: string, fault: string): InputError =>
    new TemplateError(`${label} uses {{${printable(shorten(name, 80))}}}, which ${fault}`, variables.adviceFor(name));
  // Liquid cannot do this check, because it has a built-in `size` and overlooks a branch that no row takes.
  const unknown = variables.findUnknown(engine.globalVariablesSync(parsed, { partials: false }));

  return (row) => {
    if (unknown !== undefined) throw missing(unknown, "is not a column");
    const scope = variables.scopeOf(row);
    try {
      return engine.renderSync(parsed, scope);
    } catch (error) {
      const cause = error instanceof UndefinedVariableError ? error.originalError : undefined;
      throw cause && "variableName" in cause
        ? missing(String(cause.variableName), "has no value")
        : templateError(error);
    }
  };
}
