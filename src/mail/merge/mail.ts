import { InputError } from "../../model/errors.js";
import { isObject } from "../../util/objects.js";
import { addressTemplate } from "./addresses.js";
import { htmlTemplate } from "./html.js";
import { isRecipientColumn } from "./layout.js";
import type { Row, Sheet } from "./sheet.js";
import { compile, makeEngine } from "./template.js";

type Field = (row: Row) => unknown;

const ADDRESS_LABELS = new Map([
  ["email", "the recipient"],
  ["cc", "the cc"],
  ["bcc", "the bcc"],
  ["replyTo", "the reply-to"],
  ["from", "the sender"],
  ["bounceTo", "the bounce address"],
]);

/** Gives the data of a row's mail. What is not a template passes through, for the mail task to judge. */
export function mailMaker(mail: Record<string, unknown>, sheet: Sheet): (row: Row) => Record<string, unknown> {
  const { email = `{{${recipientColumn(sheet)}}}`, ...rest } = mail;
  return objectField({ email, ...rest }, (name, source) => fieldOf(name, source, sheet));
}

function recipientColumn(sheet: Sheet): string {
  const [column, rival] = sheet.columns.filter(isRecipientColumn);
  if (column && !rival) return column;
  const fault = column ? `both ${column} and ${rival} could be the recipient` : "no column is named email";
  throw new InputError(
    `${sheet.placeOf(sheet.header)}: ${fault}`,
    `Choose the recipient's column with --to '{{column}}'. ${sheet.listColumns()}`,
  );
}

function fieldOf(name: string, source: unknown, sheet: Sheet): Field {
  const addressLabel = ADDRESS_LABELS.get(name);
  const sources = [source].flat();
  if (addressLabel && sources.every((item) => typeof item === "string")) {
    return addressField(sources, addressLabel, sheet, name === "email");
  }
  if (name === "headers" && isObject(source)) {
    return objectField(source, (header, value) => lineField(value, `the ${header} header`, sheet));
  }
  if (name === "subject") return lineField(source, "the subject", sheet);
  if (name === "message" && typeof source === "string") return htmlTemplate(source, "the message", sheet);
  if (name === "text" && typeof source === "string") return compile(makeEngine(), source, "the text", sheet);
  return () => source;
}

/** Leaves out the members that come to undefined. */
function objectField(
  sources: Record<string, unknown>,
  toField: (name: string, source: unknown) => Field,
): (row: Row) => Record<string, unknown> {
  const fields = Object.entries(sources).map(([name, source]) => [name, toField(name, source)] as const);
  return (row) =>
    Object.fromEntries(fields.map(([name, field]) => [name, field(row)]).filter(([, value]) => value !== undefined));
}

function addressField(sources: string[], label: string, sheet: Sheet, required: boolean): Field {
  const templates = sources.map((source) => addressTemplate(source, label, sheet));
  return (row) => {
    const addresses = templates.flatMap((template) => template(row));
    if (required && addresses.length === 0) {
      throw new InputError(`${label}'s address is empty`, "Fill it in, or remove the row.");
    }
    return addresses.length > 1 ? addresses : addresses[0];
  };
}

/** For a header, where a cell's line break would start another. */
function lineField(source: unknown, label: string, sheet: Sheet): Field {
  if (typeof source !== "string") return () => source;
  const render = compile(makeEngine(), source, label, sheet);
  return (row) =>
    render(row)
      .replace(/[\r\n]+/g, " ")
      .trim() || undefined;
}
