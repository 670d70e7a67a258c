import { Liquid, type Template as Parsed, toValue } from "liquidjs";
import { InputError, messageOf } from "../../model/errors.js";
import { MAX_JOB_BYTES } from "../../model/limits.js";
import { SECOND } from "../../util/duration.js";
import { unlessThrows } from "../../util/errors.js";
import { probablyMeant } from "../../util/nearest.js";
import { printable, shorten } from "../../util/text.js";
import { isRecipientColumn } from "./layout.js";
import type { Row, Sheet } from "./sheet.js";
import { OPERATORS, readValuesStrictly } from "./values.js";

export type Template = (row: Row) => string;

/** A template cannot be rendered. That is no reason to pass over a row. */
export class TemplateError extends InputError {}

const LONGEST_RENDER = 5 * SECOND;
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
export function makeEngine(escapeValue?: (value: unknown) => string): Liquid {
  const engine = new Liquid({
    outputEscape: escapeValue,
    strictVariables: true,
    strictFilters: true,
    // So that `{% if company %}` is false for an empty cell.
    jsTruthy: true,
    operators: OPERATORS,
    templates: {},
    memoryLimit: MAX_JOB_BYTES,
    renderLimit: LONGEST_RENDER,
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

/** Whatever is not a sound template is passed over here, and judged when it is compiled. */
export function variablesIn(sources: readonly unknown[]): Set<string> {
  const engine = makeEngine();
  const templates = sources.filter((source) => typeof source === "string");
  return new Set(templates.flatMap((template) => unlessThrows(() => engine.globalVariablesSync(template)) ?? []));
}

/** A value as `{{ }}` would show it. */
export function asText(value: unknown): string {
  return Array.isArray(value) ? value.map(asText).join("") : String(toValue(value) ?? "");
}

/** `label`, such as "the subject", is what errors call the template. */
export function compile(engine: Liquid, source: string, label: string, sheet: Sheet): Template {
  const complain = (error: unknown): InputError =>
    new TemplateError(`${label} has a fault: ${printable(shorten(messageOf(error), 300))}`);
  let parsed: Parsed[];
  try {
    parsed = engine.parse(source);
  } catch (error) {
    throw complain(error);
  }

  // However the recipient's column is spelled, `email` finds it.
  const recipient = sheet.columns.includes("email") ? "email" : sheet.columns.find(isRecipientColumn);
  const known = recipient ? [...sheet.columns, "email"] : sheet.columns;
  // Checked here and not left to Liquid, which answers `size` by itself and overlooks a branch that no row takes.
  const used = engine.globalVariablesSync(parsed, { partials: false });
  const unknown = used.find((name) => !known.includes(name));
  sheet.refuseRepeated(used.map((name) => (name === "email" ? (recipient ?? name) : name)));

  return (row) => {
    if (unknown !== undefined) throw unknownVariable(unknown, label, sheet);
    const scope = sheet.valuesOf(row);
    if (recipient) scope.email = scope[recipient] ?? "";
    try {
      return engine.renderSync(parsed, scope);
    } catch (error) {
      throw complain(error);
    }
  };
}

function unknownVariable(name: string, label: string, sheet: Sheet): InputError {
  const meant = probablyMeant(name, sheet.columns);
  return new TemplateError(
    `${label} uses {{${printable(shorten(name, 80))}}}, which is not a column`,
    meant === undefined ? sheet.listColumns() : `${sheet.listColumns()} The nearest is {{${meant}}}.`,
  );
}
