import { InputError, isJobqError, type JobqError, withErrorLocation } from "../../model/errors.js";
import { conditionTemplate, rowCondition } from "./condition.js";
import type { CsvFile } from "./csv.js";
import { Exclusions } from "./exclusions.js";
import { RowFaults } from "./faults.js";
import { fileTemplate, type RowFile } from "./files.js";
import { keyMaker } from "./keys.js";
import type { LeftOut } from "./left-out.js";
import { type AddressFields, checkAddresses, mailMaker, trialAddresses } from "./mail.js";
import { rowPicker } from "./row-numbers.js";
import { type Row, readSheet, type Sheet } from "./sheet.js";
import { TemplateError, variablesIn } from "./template.js";

export { isSameButForSpelling, reaches } from "./keys.js";

export interface MergeRequest extends CsvFile {
  /** The data of a mail, as templates. Without it, each row is its job's data. */
  mail?: Record<string, unknown>;
  /** These three are templates. */
  key?: string;
  attach?: readonly string[];
  inline?: readonly string[];
  rows?: string;
  where?: string;
  exclude?: readonly CsvFile[];
  skipInvalid?: boolean;
  testTo?: string;
}

export interface MergedJob {
  data: Record<string, unknown>;
  key?: string;
  files: RowFile[];
  row: number;
  /** Such as "people.csv, row 7". */
  place: string;
}

export interface Merge {
  readonly total: number;
  /** They can be read once, and are rendered then. After the last comes one error for all the bad rows, if any. */
  readonly jobs: Iterable<MergedJob>;
  /** Complete once `jobs` has been read. */
  readonly leftOut: LeftOut;
}

const BAD_ADDRESS_ADVICE = "Correct the addresses, or pass over such rows with --skip-invalid.";

/** One job for each row of a spreadsheet. */
export function mergeRows(request: MergeRequest): Merge {
  const { fileName, mail, key, where, attach = [], inline = [] } = request;
  const isMail = mail !== undefined;
  const templates = [key, where && conditionTemplate(where), attach, inline, ...Object.values(mail ?? {})];
  const columns = variablesIn(templates.flat());
  const sheet = readSheet(request, { isMail, needsRecipient: isMail && mail.email === undefined, columns });
  if (sheet.rows.length === 0) throw new InputError(`${fileName} has no rows below its header`, "Nothing was queued.");
  if (!isMail) sheet.refuseRepeated(sheet.columns);
  const merger = new Merger(request, sheet);
  return { total: merger.total, jobs: merger.jobs(), leftOut: merger.leftOut };
}

class Merger {
  readonly leftOut: LeftOut = { where: [], exclude: [], skipInvalid: [] };
  readonly total: number;
  readonly #request: MergeRequest;
  readonly #sheet: Sheet;
  /** Last row first. Each is let go once it is used, so that a large file and its jobs are never both in memory. */
  readonly #rows: Row[];
  readonly #faults = new RowFaults();
  readonly #mail: ReturnType<typeof mailMaker> | undefined;
  readonly #keyOf: ((row: Row) => string) | undefined;
  readonly #isWanted: ((row: Row) => boolean) | undefined;
  readonly #exclusions: Exclusions | undefined;
  readonly #files: ((row: Row) => RowFile | undefined)[];
  readonly #trial: AddressFields | undefined;

  constructor(request: MergeRequest, sheet: Sheet) {
    const { mail, key, rows, where, exclude, testTo, attach = [], inline = [] } = request;
    this.#request = request;
    this.#sheet = sheet;
    this.#mail = mail && mailMaker(mail, sheet);
    this.#keyOf = key === undefined || testTo !== undefined ? undefined : keyMaker(key, sheet, mail !== undefined);
    this.#isWanted = where === undefined ? undefined : rowCondition(where, sheet);
    this.#exclusions = exclude && new Exclusions(exclude);
    this.#files = [...attach, ...inline].map((source, index) => fileTemplate(source, index >= attach.length, sheet));
    this.#trial = testTo === undefined ? undefined : trialAddresses(testTo);
    const isPicked = rows === undefined ? () => true : rowPicker(rows, sheet);
    this.#rows = sheet.rows.splice(0).filter(isPicked).reverse();
    this.total = this.#rows.length;
  }

  *jobs(): Generator<MergedJob> {
    const wantsOne = this.#trial !== undefined && this.#request.rows === undefined;
    for (let row = this.#rows.pop(); row; row = this.#rows.pop()) {
      const place = this.#sheet.placeOf(row);
      const job = withErrorLocation(place, this.#jobOf.bind(this, row, place));
      if (job) yield job;
      if (job && wantsOne) break;
    }
    this.#faults.throwIfAny(this.#sheet.fileName);
    if (this.leftOut.skipInvalid.length === this.total)
      throw new InputError(
        `no row of ${this.#sheet.fileName} has valid addresses`,
        "Without --skip-invalid, jobq says why.",
      );
  }

  #jobOf(row: Row, place: string): MergedJob | undefined {
    if (this.#isWanted?.(row) === false) return this.#leaveOut(row, "where");
    let addresses: AddressFields | undefined;
    if (this.#mail) {
      try {
        addresses = checkAddresses(this.#mail.addresses(row));
      } catch (error) {
        const { message, advice } = faultOfCell(error);
        if (this.#request.skipInvalid) return this.#leaveOut(row, "skipInvalid");
        this.#faults.add(row.number, new InputError(message, BAD_ADDRESS_ADVICE), advice);
        return undefined;
      }
      if (this.#exclusions) addresses = this.#exclusions.apply(addresses);
      if (!addresses) return this.#leaveOut(row, "exclude");
    }
    const data = this.#mail
      ? Object.assign(addresses ?? {}, this.#trial, this.#mail.content(row))
      : this.#sheet.valuesOf(row);
    const key = this.#keyOf?.(row);
    try {
      return { data, key, files: this.#files.flatMap((fileOf) => fileOf(row) ?? []), row: row.number, place };
    } catch (error) {
      this.#faults.add(row.number, faultOfCell(error));
      return undefined;
    }
  }

  #leaveOut({ number }: Row, reason: keyof LeftOut): undefined {
    this.leftOut[reason].push(number);
  }
}

/** A fault of the template itself ends the merge at once, since every row would repeat it. */
function faultOfCell(error: unknown): JobqError {
  if (!isJobqError(error, "BAD_INPUT") || error instanceof TemplateError) throw error;
  return error;
}
