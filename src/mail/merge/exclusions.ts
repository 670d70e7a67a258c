import { InputError, isJobqError } from "../../model/errors.js";
import { mailboxKey, readMailboxes } from "../message/address.js";
import { type CsvFile, textOf } from "./csv.js";
import { normalizeAddress } from "./keys.js";
import type { AddressFields } from "./mail.js";

const SEPARATORS = /[\s,;|<>"()[\]:]+/;

/** The addresses that are to get no mail: every address in these files, in whichever column it stands. */
export class Exclusions {
  readonly #addresses = new Set<string>();

  constructor(files: readonly CsvFile[]) {
    for (const file of files) {
      const text = decode(file).trim();
      const words = text.split(SEPARATORS).filter((word) => word.includes("@"));
      // One line with no address is the header of an empty list.
      if (words.length === 0 && /[\r\n]/.test(text))
        throw new InputError(
          `${file.fileName} holds no addresses`,
          "Nothing was queued. Check that it is the right file.",
        );
      for (const word of words) {
        this.#addresses.add(normalizeAddress(word));
        this.#addresses.add(normalizeAddress(word.replace(/^['‘“]+|['’”.]+$/g, "")));
      }
    }
  }

  /** A mail's addresses without the excluded ones. Undefined if it is then addressed to nobody. */
  apply(addresses: AddressFields): AddressFields | undefined {
    const kept = { ...addresses };
    for (const field of ["email", "cc", "bcc"]) {
      const all = [addresses[field] ?? []].flat();
      const wanted = all.filter((address) => !this.#has(address));
      if (wanted.length === all.length) continue;
      if (field === "email" && wanted.length === 0) return undefined;
      kept[field] = wanted.length > 1 ? wanted : wanted[0];
    }
    return kept;
  }

  #has(address: unknown): boolean {
    return readMailboxes(address, "the recipient").some((mailbox) => this.#addresses.has(mailboxKey(mailbox)));
  }
}

/** `encoding` is that of the spreadsheet, which a list that is valid UTF-8 need not share. */
function decode(file: CsvFile): string {
  try {
    return textOf({ ...file, encoding: undefined }).toString();
  } catch (error) {
    if (!isJobqError(error)) throw error;
    if (file.encoding !== undefined) return textOf(file).toString();
    // To advise --encoding would have the spreadsheet misread, if that is in UTF-8.
    throw new InputError(error.message, 'Nothing was queued. Save the list as "CSV UTF-8".');
  }
}
