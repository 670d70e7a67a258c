// The data of one row's mail, made from the templates of its fields.
import { InputError } from "../../util/errors.js";
import { isObject } from "../../util/objects.js";
import { shorten, showInvisible } from "../../util/text.js";
import { formatMailbox, readMailbox, readMailboxes } from "../message/address.js";
import { decodeLiquidInLinks, messageTemplate } from "./html.js";
import { isRecipientColumn, type Row, type Sheet } from "./sheet.js";
import { asText, compile, makeEngine } from "./template.js";

/** The fields of a mail that hold addresses. */
export type AddressFields = Record<string, unknown>;

type FieldTemplate = (row: Row) => unknown;

const ADDRESS_LABELS = new Map([
  ["email", "the recipient"],
  ["cc", "the cc"],
  ["bcc", "the bcc"],
  ["replyTo", "the reply-to"],
  ["from", "the sender"],
  ["bounceTo", "the bounce address"],
]);
const PUNCTUATION = ',;<>"\\';
const LIST_ITEM = /(?:"(?:[^"\\]|\\.)*"|[^,;])+/g;
const NAME_AND_ADDRESS = /^([^<]*)<([^<>]*)>$/;

/**
 * Gives the data of a row's mail, in two parts. `addresses` throws an InputError for one that the mail task would refuse.
 * A field that is not a template passes through, for the mail task to judge.
 */
export function mailMaker(
  mail: Record<string, unknown>,
  sheet: Sheet,
): Record<"addresses" | "content", (row: Row) => Record<string, unknown>> {
  const { email = `{{${recipientColumn(sheet)}}}`, ...rest } = mail;
  const part = (isAddress: boolean): ReturnType<typeof objectField> => {
    const sources = Object.entries({ email, ...rest }).filter(([name]) => ADDRESS_LABELS.has(name) === isAddress);
    return objectField(Object.fromEntries(sources), (name, source) => fieldOf(name, source, sheet));
  };
  const addressesOf = part(true);
  const addresses = (row: Row): AddressFields => {
    const fields = addressesOf(row);
    for (const name in fields) readMailboxes(fields[name], `"${name}"`);
    return fields;
  };
  return { addresses, content: part(false) };
}

/** What a trial puts over a row's own addresses, so that nobody else gets the mail. */
export function trialAddresses(testTo: string): AddressFields {
  if (!readMailbox(testTo, "--test-to")) throw new InputError("--test-to needs an address");
  return { email: testTo, cc: undefined, bcc: undefined };
}

function recipientColumn(sheet: Sheet): string {
  const [column, rival] = sheet.columns.filter(isRecipientColumn);
  sheet.refuseRepeated(column ? [column] : []);
  if (column && !rival) return column;
  const fault = column ? `both ${column} and ${rival} could be the recipient` : "no column is named email";
  throw new InputError(
    `${sheet.placeOf(sheet.header)}: ${fault}`,
    `Choose the recipient's column with --to '{{column}}'. ${sheet.listColumns()}`,
  );
}

function fieldOf(name: string, source: unknown, sheet: Sheet): FieldTemplate {
  const addressLabel = ADDRESS_LABELS.get(name);
  const sources = [source].flat();
  if (addressLabel && sources.every((item) => typeof item === "string")) {
    return addressField(sources, addressLabel, sheet, name === "email");
  }
  if (name === "headers" && isObject(source)) {
    return objectField(source, (header, value) => lineField(value, `the ${header} header`, sheet));
  }
  if (name === "subject") return lineField(source, "the subject", sheet);
  if (name === "message" && typeof source === "string") return messageTemplate(decodeLiquidInLinks(source), sheet);
  if (name === "text" && typeof source === "string")
    return compile(makeEngine(), decodeLiquidInLinks(source), "the text", sheet);
  return () => source;
}

/** Leaves out the members that come to undefined. */
function objectField(
  sources: Record<string, unknown>,
  toField: (name: string, source: unknown) => FieldTemplate,
): (row: Row) => Record<string, unknown> {
  const fields = Object.entries(sources).map(([name, source]) => [name, toField(name, source)] as const);
  return (row) => {
    const object: Record<string, unknown> = {};
    for (const [name, field] of fields) {
      const value = field(row);
      if (value !== undefined) object[name] = value;
    }
    return object;
  };
}

/** For a header, where a cell's line break would start another. */
function lineField(source: unknown, label: string, sheet: Sheet): FieldTemplate {
  if (typeof source !== "string") return () => source;
  const render = compile(makeEngine(), source, label, sheet);
  return (row) =>
    render(row)
      .replace(/[\r\n]+/g, " ")
      .trim() || undefined;
}

/**
 * The template alone decides how many addresses there are. While it is split into them, the punctuation that came from
 * cells is hidden behind a NUL, which no cell can hold. An address whose cell is empty is left out.
 */
function addressField(sources: string[], label: string, sheet: Sheet, required: boolean): FieldTemplate {
  const templates = sources.map((source) => compile(makeEngine(hidePunctuation), source, label, sheet));
  return (row) => {
    const items = templates.flatMap((render) => itemsOf(render(row).replace(/[^\S\ufeff]+/g, " ")));
    const addresses = items.flatMap((item) => mailboxOf(item, label));
    if (required && addresses.length === 0) throw new InputError(`${label}'s address is empty`);
    return addresses.length > 1 ? addresses : addresses[0];
  };
}

function mailboxOf(item: string, label: string): string[] {
  const [, quotedName = "", bracketed] = NAME_AND_ADDRESS.exec(item) ?? [];
  const text = showPunctuation(bracketed ?? item);
  const addresses = itemsOf(text);
  if (addresses.length > 1 || (bracketed !== undefined && /[<>"]/.test(text))) {
    throw new InputError(
      `${label} is not a single address: "${showInvisible(shorten(text, 100))}"`,
      "Give each address a row or a column of its own. To let a cell hold a list, write {{column | raw}}.",
    );
  }
  const name = showPunctuation(quotedName.trim().replace(/^"(.*)"$/, "$1")).trim();
  return addresses.map((address) => formatMailbox({ name, address }));
}

function itemsOf(list: string): string[] {
  return (list.match(LIST_ITEM) ?? []).map((item) => item.trim()).filter((item) => item !== "");
}

function hidePunctuation(value: unknown): string {
  return asText(value).replace(/[,;<>"\\]/g, (mark) => `\0${PUNCTUATION.indexOf(mark)}`);
}

function showPunctuation(text: string): string {
  return text.replace(/\0(\d)/g, (_, index: string) => PUNCTUATION.charAt(Number(index)));
}
