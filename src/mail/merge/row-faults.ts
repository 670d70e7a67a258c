import { InputError } from "../../util/errors.js";
import { nameRows } from "../../util/text.js";

/** Past this many different faults, the rest of the rows are named by number alone. */
const MAX_FAULTS_EXPLAINED = 20;

/** The faults of a spreadsheet's rows, gathered so that one error names them all and one edit can mend them. */
export class RowFaults {
  readonly #rowsByMessage = new Map<string, number[]>();
  readonly #otherRows: number[] = [];
  readonly #advice = new Set<string>();

  add(row: number, message: string, advice: readonly (string | undefined)[]): undefined {
    const rows = this.#rowsByMessage.get(message);
    if (rows) rows.push(row);
    else if (this.#rowsByMessage.size < MAX_FAULTS_EXPLAINED) this.#rowsByMessage.set(message, [row]);
    else this.#otherRows.push(row);
    for (const text of advice) if (text) this.#advice.add(text);
  }

  throwIfAny(fileName: string): void {
    if (this.#rowsByMessage.size === 0) return;
    const faults = [...this.#rowsByMessage].map(([message, rows]) => `${nameRows(rows)}: ${message}`);
    if (this.#otherRows.length > 0) faults.push(`more faults in ${nameRows(this.#otherRows)}`);
    throw new InputError(`${fileName}, ${faults.join("; ")}`, [...this.#advice].join(" "));
  }
}
