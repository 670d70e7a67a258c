import { Tokenizer, TypeGuards } from "liquidjs";
import { UsageError } from "../../model/errors.js";
import type { Row, Sheet } from "./sheet.js";
import { compile, makeEngine } from "./template.js";
import { OPERATORS } from "./values.js";

export function conditionTemplate(condition: string): string {
  return `{% if ${condition} %}true{% endif %}`;
}

/** Whether a row meets a Liquid condition. */
export function rowCondition(condition: string, sheet: Sheet): (row: Row) => boolean {
  if (!isWhole(condition)) {
    throw new UsageError(
      `--where is not a condition: ${condition}`,
      `Nothing was queued. Write it as in --where 'paid == "no" and amount > 0', with == and straight quotes.`,
    );
  }
  const render = compile(makeEngine(), conditionTemplate(condition), "--where", sheet);
  return (row) => render(row) !== "";
}

/** Liquid stops reading at what it does not understand, so it would take `paid = "no"` for `paid`, and pick everyone. */
function isWhole(condition: string): boolean {
  try {
    const tokenizer = new Tokenizer(condition, OPERATORS);
    let operands = 0;
    for (const token of tokenizer.readFilteredValue().initial.postfix) {
      if (!TypeGuards.isOperatorToken(token)) operands++;
      else if (token.operator !== "not") operands--;
    }
    tokenizer.skipBlank();
    const quotesAreClosed = !/["']/.test(condition.replace(/"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/g, ""));
    return operands === 1 && tokenizer.end() && quotesAreClosed && !condition.includes("%}");
  } catch {
    return false;
  }
}
