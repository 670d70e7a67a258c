// Stricter than a mail reader's parser, which makes what it can of `a b@example.com` and drops the `bob` of
// `ada@example.com, bob`. Here every character is accounted for, or the text is refused.
import { domainToASCII } from "node:url";
import { InputError } from "../../util/errors.js";
import { shorten, showInvisible } from "../../util/text.js";
import { BLANK, INVISIBLE, LOCAL_PART, NAME_PADDING, STRAY_DOTS } from "./patterns.js";

export interface Mailbox {
  readonly name: string;
  /** As the user wrote it, less any invisible characters. */
  readonly address: string;
  /** As the relay is given it: the domain is in lower-case ASCII, and the local part is quoted if it must be. */
  readonly smtpAddress: string;
}

const MAX_ADDRESS_LENGTH = 254;
const MAX_MAILBOX_LENGTH = 900;

const PLAIN_LOCAL_PART = /^[\w+-]+(?:\.[\w+-]+)*$/;
const PLAIN_TEXT = /^[\w+.@-]+$/;
const LABEL = String.raw`[a-z\d](?:[a-z\d-]{0,61}[a-z\d])?`;
const DOMAIN = new RegExp(String.raw`^(?:${LABEL}(?:\.${LABEL})*|\[(?:[\d.]+|ipv6:[\da-f:.]+)\])$`);
const QUOTED = /^"((?:[^"\\]|\\.)*)"$/;

/** Reads a field that holds text such as `Ada <ada@example.com>, bob@example.com`, or a list of such texts. */
export function readMailboxes(value: unknown, field: string): Mailbox[] {
  const mailboxes: Mailbox[] = [];
  for (const text of Array.isArray(value) ? value : [value ?? ""]) {
    if (typeof text !== "string") throw new InputError(`${field} must be an address or a list of addresses, as text`);
    for (const item of splitList(text)) mailboxes.push(parseMailbox(item) ?? refuseAddress(item, field));
  }
  return mailboxes;
}

export function readMailbox(value: unknown, field: string): Mailbox | undefined {
  const [mailbox, another] = readMailboxes(value, field);
  if (another) throw new InputError(`${field} must be a single address`);
  return mailbox;
}

/** The text from which `readMailboxes` reads the same name and address. */
export function formatMailbox({ name, address }: Pick<Mailbox, "name" | "address">): string {
  return name ? `"${name.replace(/["\\]/g, "\\$&")}" <${address}>` : address;
}

/** The same text for every spelling of one mailbox. */
export function mailboxKey({ smtpAddress }: Mailbox): string {
  return smtpAddress.toLowerCase();
}

/** Each mailbox once, as it was first written. */
export function distinct(mailboxes: readonly Mailbox[]): Mailbox[] {
  const byKey = new Map<string, Mailbox>();
  for (const mailbox of mailboxes) {
    if (!byKey.has(mailboxKey(mailbox))) byKey.set(mailboxKey(mailbox), mailbox);
  }
  return [...byKey.values()];
}

export function domainOf({ smtpAddress }: Mailbox): string {
  return smtpAddress.slice(smtpAddress.lastIndexOf("@") + 1);
}

/** Whether only a relay with the SMTPUTF8 extension can carry it. */
export function needsUtf8({ smtpAddress }: Mailbox): boolean {
  return !isAscii(smtpAddress);
}

function splitList(text: string): string[] {
  const items: string[] = [];
  let start = 0;
  let quoted = false;
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (character === '"') quoted = !quoted;
    else if (quoted && character === "\\") at++;
    else if (!quoted && (character === "," || character === ";")) {
      items.push(text.slice(start, at).trim());
      start = at + 1;
    }
  }
  items.push(text.slice(start).trim());
  return items.filter((item) => item !== "" && (PLAIN_TEXT.test(item) || !BLANK.test(item)));
}

function parseMailbox(text: string): Mailbox | undefined {
  const isPlain = PLAIN_TEXT.test(text);
  if (text.length > MAX_MAILBOX_LENGTH || (!isPlain && /\p{Cc}/u.test(text))) return undefined;
  const visible = isPlain ? text : text.replace(INVISIBLE, "").trim();
  const open = visible.endsWith(">") ? visible.lastIndexOf("<") : -1;
  const address = open === -1 ? visible : visible.slice(open + 1, -1).trim();
  const name = open === -1 ? "" : parseName(text.slice(0, text.lastIndexOf("<")).replace(NAME_PADDING, ""), address);
  const smtpAddress = smtpAddressOf(address);
  return name === undefined || smtpAddress === undefined ? undefined : { name, address, smtpAddress };
}

function parseName(text: string, address: string): string | undefined {
  const quoted = QUOTED.exec(text)?.[1];
  if (quoted !== undefined) return quoted.replace(/\\(.)/g, "$1");
  // Another address in front of this one is a recipient whose comma was forgotten.
  return text.replace(INVISIBLE, "") === address || !/[<>@]/.test(text) ? text : undefined;
}

export function smtpAddressOf(address: string): string | undefined {
  const at = address.lastIndexOf("@");
  if (at === -1) return undefined;
  const local = address.slice(0, at);
  const domain = asciiDomain(address.slice(at + 1));
  const isValid = PLAIN_LOCAL_PART.test(local) || LOCAL_PART.test(local);
  if (!(isValid || STRAY_DOTS.test(local)) || !DOMAIN.test(domain)) return undefined;
  const smtpAddress = isValid ? `${local}@${domain}` : `"${local}"@${domain}`;
  return smtpAddress.length <= MAX_ADDRESS_LENGTH ? smtpAddress : undefined;
}

function asciiDomain(domain: string): string {
  if (isAscii(domain)) return domain.toLowerCase();
  // domainToASCII reads the host of a URL, so it would cut the text at these, or decode them.
  return /[/\\?#%]/.test(domain) ? "" : domainToASCII(domain);
}

export function isAscii(text: string): boolean {
  return !/\P{ASCII}/u.test(text);
}

export function refuseAddress(item: string, field: string): never {
  throw new InputError(
    `${field} has a bad address: "${showInvisible(shorten(item, 100))}"`,
    `Write ada@example.com or Ada <ada@example.com>, with commas between addresses. Quote a name that has a comma: "Lovelace, Ada" <ada@example.com>`,
  );
}
