// Reading and changing the recipients in a mail's data. A raw message also names them in its own headers.

import { addressKey } from "../codec/address/keys.js";
import type { ListedAddress } from "../codec/address/list.js";
import { distinct, formatMailbox, type Mailbox, mailboxKey, readMailboxes } from "../codec/address/mailbox.js";
import type { Fields } from "../codec/fields.js";
import { withMembers } from "../codec/json/values.js";
import type { Correction } from "../model/job.js";
import { InputError, unlessThrows } from "../util/errors.js";
import { addressesIn } from "./raw/addresses.js";
import type { Aliases } from "./raw/aliases.js";
import { decodeWords, type Entity, field, joinEntity, withField } from "./raw/entity.js";
import { emlFields, isRaw, type RawMail, readEnvelopeAddresses, readRaw, recipientsOf } from "./raw/mail.js";

const FIELDS = ["email", "cc", "bcc"] as const;
const HEADERS = ["To", "Cc", "Bcc"];

type RecipientFields = Record<(typeof FIELDS)[number], Mailbox[]>;

/**
 * Maps a recipient's `mailboxKey` to the mailboxes that replace that recipient. An empty list removes the recipient.
 */
type Replacements = ReadonlyMap<string, readonly ListedAddress[]>;

/** Empty for data that is not an object. */
export function fieldsIn(data: string): Fields {
  return Object(unlessThrows(() => JSON.parse(data)));
}

/** A field that cannot be read is empty. */
export function recipientFields(fields: Fields): RecipientFields {
  const read = (name: string): Mailbox[] => unlessThrows(() => readerFor(fields)(fields[name], name)) ?? [];
  return { email: read("email"), cc: read("cc"), bcc: read("bcc") };
}

export function mailboxesIn(data: string): Mailbox[] {
  return distinct(Object.values(recipientFields(fieldsIn(data))).flat());
}

/** The data with each name word that is an alias moved among the recipients, where it can be changed like any other. */
export function withAliasWordsListed(data: string, aliases: Aliases): string {
  const raw = rawIn(data);
  if (!raw?.nameWords.some((word) => aliases.targets.has(word))) return data;
  const others = raw.nameWords.filter((word) => !aliases.targets.has(word));
  const email = recipientsOf(raw, aliases).map(({ address }) => address);
  return withMembers(data, { email, nameWords: others.length > 0 ? others : null });
}

/** Gives each wrong address's place to its correction, wherever it stands. */
export function readdressed(
  data: string,
  wrongToRight: Readonly<Record<string, string>>,
): { data: string; corrections: Correction[] } {
  const read = readerFor(fieldsIn(data));
  const corrections: Correction[] = [];
  let changed = data;
  for (const [typed, right] of Object.entries(wrongToRight)) {
    const keys = read(typed, "the address to correct").map(mailboxKey);
    const wrong = mailboxesIn(changed).find((mailbox) => mailboxKey(mailbox) === keys[0]);
    if (!wrong) throw new InputError(`${typed} is not a recipient of this mail`, "Nothing was changed.");
    const to = read(right, "the corrected address");
    changed = withRecipientsReplaced(changed, new Map([[mailboxKey(wrong), to]]));
    corrections.push({ address: wrong.address, to: to.map(({ address }) => address) });
  }
  return { data: changed, corrections };
}

/** For an edit that has replaced whole fields: each recipient who is gone, with those who are new in that field. */
export function correctionsBetween(oldData: string, newData: string): Correction[] {
  const [before, after] = [recipientFields(fieldsIn(oldData)), recipientFields(fieldsIn(newData))];
  const without = (mailboxes: Mailbox[], others: Mailbox[]): string[] => {
    const keys = new Set(others.map(mailboxKey));
    return mailboxes.flatMap((mailbox) => (keys.has(mailboxKey(mailbox)) ? [] : mailbox.address));
  };
  return FIELDS.flatMap((name) => {
    const to = without(after[name], before[name]);
    return without(before[name], Object.values(after).flat()).map((address) => ({ address, to }));
  });
}

/** Carries corrections of a raw message's envelope into its headers, unless that could show a hidden recipient. */
export function withHeadersCorrected(data: string, corrections: readonly Correction[]): string {
  const corrected = new Set(corrections.map(keyOf));
  const shown = new Set(addressesIn(rawIn(data)?.eml ?? { fields: [] }, ["to", "cc"], corrected).map(keyOf));
  const replacesHidden = corrections.some((correction) => !shown.has(keyOf(correction)));
  const listed = ({ to }: Correction): ListedAddress[] =>
    (replacesHidden ? [] : to).map((address) => ({ name: "", address }));
  return withHeadersReplaced(data, new Map(corrections.map((correction) => [keyOf(correction), listed(correction)])));
}

export function withRecipientsReplaced(data: string, replacements: Replacements): string {
  const lists = Object.entries(recipientFields(fieldsIn(data)));
  const changes = lists.map(([name, mailboxes]) => [name, replaced(mailboxes, replacements)?.map(formatMailbox)]);
  return withHeadersReplaced(withMembers(data, Object.fromEntries(changes)), replacements);
}

/** The message with these recipients replaced in its headers. Rendering encodes what is not ASCII. */
export function withAddressesReplaced(
  eml: Entity,
  replacements: Replacements,
  envelope: readonly Mailbox[] = [],
): Entity {
  const recipients = new Set([...envelope.map(mailboxKey), ...replacements.keys()]);
  let { fields } = eml;
  for (const label of HEADERS) {
    const name = label.toLowerCase();
    const list = replaced(addressesIn(eml, [name], recipients), replacements);
    if (!list) continue;
    const text = list.map((item) => formatMailbox({ ...item, name: decodeWords(item.name) })).join(",\r\n ");
    if (text === "") fields = fields.filter((other) => other.name !== name);
    else fields = withField(fields, field(label, Buffer.from(text).toString("latin1")));
  }
  return fields === eml.fields ? eml : { ...eml, fields };
}

function withHeadersReplaced(data: string, replacements: Replacements): string {
  const raw = rawIn(data);
  const changed = raw && withAddressesReplaced(raw.eml, replacements, raw.to);
  return changed && changed !== raw.eml
    ? withMembers(data, { emlEncoding: null, ...emlFields(joinEntity(changed)) })
    : data;
}

/** Each address once. One that takes another's place keeps its display name. Undefined if none is replaced. */
function replaced(list: readonly ListedAddress[], replacements: Replacements): ListedAddress[] | undefined {
  if (!list.some((item) => replacements.has(keyOf(item)))) return undefined;
  const items = list.flatMap(
    (old) => replacements.get(keyOf(old))?.map(({ name, address }) => ({ name: name || old.name, address })) ?? old,
  );
  return [...new Map(items.map((item) => [keyOf(item), item])).values()];
}

function keyOf({ address }: { address: string }): string {
  return addressKey(address);
}

function rawIn(data: string): RawMail | undefined {
  const fields = fieldsIn(data);
  return isRaw(fields) ? unlessThrows(() => readRaw(fields)) : undefined;
}

function readerFor(fields: Fields): typeof readMailboxes {
  return isRaw(fields) ? readEnvelopeAddresses : readMailboxes;
}
