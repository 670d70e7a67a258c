// Addresses as other programs write them: with comments and groups, and with local names such as `root`,
// which aliases turn into addresses.
import type { NeedsSetting } from "../../model/task.js";
import { InputError } from "../../util/errors.js";
import { domainOf, type Mailbox, mailboxKey, refuseAddress, smtpAddressOf } from "../message/address.js";
import { bytesOf, type Entity, headerText } from "./entity.js";
import { isFullHostName, isMachineUser, shortHostName } from "./machine.js";

/** One item of an address list, unchecked. Its name may still hold encoded words. */
export interface ListedAddress extends Pick<Mailbox, "name" | "address"> {
  /** It was written in a way that another program would read differently, so its header has to be written anew. */
  readonly isSloppy?: boolean;
  /** The words in lower case that stood alone before it and were taken into its name, as in `root, Ada <…>`. */
  readonly nameWords?: readonly string[];
}

/** The bare words that stand for a recipient, and so are no part of the name after them. They are in lower case. */
export type RecipientWords = Pick<ReadonlySet<string>, "has">;

/** A quote or a comment that is never closed takes in the rest, so that no text is searched twice. */
const TOKEN = /"(?:[^"\\]|\\.)*"?|\((?:[^()\\]|\\.|\([^()]*\))*\)?|<[^<>]*>|\[[^[\]]*\]|[^"(<[,;:]+|./gs;
const LOCAL_NAME = /^[^\s\p{C}"(),:;<>@]{1,64}$/u;
/** The roles of RFC 2142 and of a stock /etc/aliases that are nobody's name, in whatever case they are written. */
const TECHNICAL_ROLE = /^(postmaster|mailer-daemon|hostmaster|webmaster|usenet|uucp|ftp)$/i;
/** With a capital, one of the other roles may be a piece of a customer's name, as in `Sales, acme@example.com`. */
const OTHER_ROLE = /^(root|nobody|daemon|operator|abuse|noc|security|news|www|info|marketing|sales|support)$/;
const NAME_THEN_ADDRESS = /^([^@]*[^@\s])\s+([^\s"@]+@[^\s@]+)$/;
const NAME_THEN_ANGLED = /^([^<>]*)<([^\s<>()@]+@[^\s<>()@]+)(>?)\s*$/;
/** RFC 5322, 3.2.3, less the dot, which every reader takes in a name. */
const NEEDS_QUOTES = /[()<>[\]:;@\\,"]/;
/** The headers that are read as one author where possible. Among recipients, such a guess may lead to a stranger. */
const AUTHOR_FIELD = /(from|sender|reply-to)$/;

/**
 * RFC 5322, 3.4. The members of a group are listed in its place. Programs often leave the comma of a name unquoted, so
 * words with no `@` belong to the name of the next address, if that has a place for one. A word among
 * `recipientWords` is an item of its own. Those are the aliases while a mail's recipients are being chosen, and from
 * then on its recipients, so that no header shows where an alias leads unless the mail goes there.
 */
export function splitAddressList(text: string, fieldName = "", recipientWords?: RecipientWords): ListedAddress[] {
  const isAuthorField = AUTHOR_FIELD.test(fieldName);
  const author = isAuthorField && soleAuthor(text);
  if (author) return author;
  const items: ListedAddress[] = [];
  let tokens: string[] = [];
  /** The items since the last address, each with the comma that follows it. */
  let bareWords: string[][] = [];
  let isInGroup = false;
  let hasStraySemicolon = false;
  const listBareWords = (): void => {
    for (const words of bareWords.splice(0)) items.push(...itemOf(words.slice(0, -1), fieldName));
  };
  for (const token of [...(text.match(TOKEN) ?? []), ","]) {
    if (token !== "," && token !== ";" && token !== ":") {
      tokens.push(token);
      continue;
    }
    // What stands before a colon is the name of a group.
    const [item] = token === ":" ? [] : itemOf(tokens, fieldName);
    const hasPlaceForName = tokens.some(isAngled) || item?.isSloppy;
    if (hasPlaceForName) {
      const name: string[] = [];
      const nameWords: string[] = [];
      for (const words of bareWords) {
        const [word] = itemOf(words.slice(0, -1), fieldName) as [ListedAddress];
        if (!isAuthorField && recipientWords?.has(word.address)) items.push(word);
        else {
          name.push(...words);
          if (LOCAL_NAME.test(word.address) && !/\p{Lu}/u.test(word.address)) nameWords.push(word.address);
        }
      }
      const named = itemOf([...name, ...tokens], fieldName);
      items.push(...(nameWords.length > 0 ? named.map((own) => ({ ...own, nameWords })) : named));
      bareWords = [];
    } else if (item?.address.includes("@")) {
      listBareWords();
      items.push(item);
    } else if (item) bareWords.push([...tokens, token]);
    hasStraySemicolon ||= token === ";" && !isInGroup;
    if (token === ":" || (token === ";" && isInGroup)) {
      listBareWords();
      isInGroup = token === ":";
    }
    tokens = [];
  }
  listBareWords();
  return isInGroup || hasStraySemicolon ? items.map((item) => ({ ...item, isSloppy: true })) : items;
}

/** Programs paste any name before `<address>`, so a colon, or a quote or bracket that is left open, is a part of it. */
function soleAuthor(text: string): ListedAddress[] | undefined {
  const [, name = "", address, closing] = NAME_THEN_ANGLED.exec(text) ?? [];
  if (!address || /\S@\S/.test(name)) return undefined;
  const items = itemOf([...(name.match(TOKEN) ?? []), `<${address}>`], "");
  return closing ? items : items.map((item) => ({ ...item, isSloppy: true }));
}

function itemOf(tokens: readonly string[], fieldName: string): ListedAddress[] {
  const inner = (token: string): string => token.slice(1, -1).replace(/\\(.)/g, "$1");
  const unquoted = (words: readonly string[]): string =>
    words.map((word) => (isQuoted(word) ? inner(word) : word)).join("");
  const comment = tokens.filter(isComment).map(inner).join(" ");
  const words = tokens.filter((token) => !isComment(token));
  const [angled, another] = words.filter(isAngled);
  // Two addresses with no comma between them stay one item, which is then refused whole.
  if (angled === undefined || another !== undefined) {
    const text = words.join("").trim();
    const [, name, address] = (AUTHOR_FIELD.test(fieldName) && NAME_THEN_ADDRESS.exec(text)) || [];
    if (name && address) return [{ name: unquoted(name.match(TOKEN) ?? []), address, isSloppy: true }];
    return text ? [{ name: comment, address: text }] : [];
  }
  const phrase = words.filter((word) => word !== angled);
  const inside = angled.slice(1, -1).match(TOKEN) ?? [];
  const address = inside.filter((token) => !isComment(token)).join("");
  const isSloppy = phrase.some((word) => !isQuoted(word) && NEEDS_QUOTES.test(word)) || inside.some(isComment);
  return [
    { name: unquoted(phrase).trim() || comment, address: address.replace(/(?<!\s)\s*@\s*/, "@").trim(), isSloppy },
  ];
}

function isQuoted(token: string): boolean {
  return /^".*"$/s.test(token);
}

function isComment(token: string): boolean {
  return token.startsWith("(") && token.endsWith(")");
}

function isAngled(token: string): boolean {
  return token.startsWith("<") && token.endsWith(">");
}

/** The addresses in every field that has one of these names. */
export function addressesIn(
  entity: Pick<Entity, "fields">,
  names: readonly string[],
  recipientWords?: RecipientWords,
): ListedAddress[] {
  const fields = entity.fields.filter(({ name }) => names.includes(name));
  return fields.flatMap((field) => splitAddressList(headerText(bytesOf(field), entity), field.name, recipientWords));
}

/** Undefined unless the item is an address or a local name. */
export function mailboxOf({ name, address }: ListedAddress): Mailbox | undefined {
  const smtpAddress = LOCAL_NAME.test(address) ? address : smtpAddressOf(address);
  return smtpAddress === undefined ? undefined : { name, address, smtpAddress };
}

export function requireMailbox(item: ListedAddress, place: string): Mailbox {
  return mailboxOf(item) ?? refuseAddress(item.address, place);
}

/**
 * Whether it names a user of this machine. A mistyped `ada@gmail` does not, so no alias gets Ada's mail.
 * `publicDomains` are those of SMTP_FROM: they have mailboxes elsewhere, even if the machine is named after one.
 */
export function isLocalRecipient(mailbox: Mailbox, publicDomains: readonly string[] = []): boolean {
  const host = bareHost(mailbox.smtpAddress);
  if (host === undefined) return !publicDomains.includes(domainOf(mailbox)) && isFullHostName(domainOf(mailbox));
  return host === "" || host === "localhost" || host === shortHostName();
}

/** Whether it lacks a public domain, without which no relay takes a sender. */
export function isLocalSender(mailbox: Mailbox, publicDomains: readonly string[] = []): boolean {
  return bareHost(mailbox.smtpAddress) !== undefined || isLocalRecipient(mailbox, publicDomains);
}

/** The `web1` of `root@web1` or `root@web1.localdomain`, and "" for `root`. Undefined for any other domain. */
function bareHost(address: string): string | undefined {
  return address.includes("@") ? /@([\w-]+)(?:\.(?:localdomain|localhost|local))?$/.exec(address)?.[1] : "";
}

/** `aliases` in config.json. */
export interface Aliases {
  readonly configPath: string;
  /** By name, in lower case. A target is an address, or the name of another alias. */
  readonly targets: ReadonlyMap<string, readonly string[]>;
}

/** The aliases, with what decides how they apply to one mail. */
export interface MailAliases extends Aliases {
  readonly publicDomains: readonly string[];
}

/** A word with a dot, such as `ada.example.com`, has lost its `@` unless a user or an alias has that name. */
export function refuseMistyped(to: Mailbox, { targets }: Aliases): void {
  const { address } = to;
  if (address.includes("@") || !address.includes(".") || targets.has(mailboxKey(to)) || isMachineUser(address)) return;
  throw new InputError(
    `the recipient "${address}" has no @, and looks like a mistyped address`,
    `Correct it. If it is a user of this machine, write ${address}@localhost.`,
  );
}

/**
 * Whether `default` may take a local recipient. A bare word may be a piece of a customer's name, or the `undefined`
 * of a program that has lost a customer's address, so it has to be a standard role or a user of this machine.
 */
function isPlainlyLocal({ address }: Mailbox): boolean {
  return address.includes("@") || TECHNICAL_ROLE.test(address) || OTHER_ROLE.test(address) || isMachineUser(address);
}

/** Who gets the mail for this recipient. Undefined for a local one that no alias leads to good addresses from. */
export function resolveRecipient(
  to: Mailbox,
  aliases: MailAliases,
  path: readonly string[] = [],
): Mailbox[] | undefined {
  const isLocal = isLocalRecipient(to, aliases.publicDomains);
  const names = isLocal ? [mailboxKey(to), localName(to)] : [mailboxKey(to)];
  if (isLocal && (path.length > 0 || isPlainlyLocal(to))) names.push("default");
  const name = names.find((known) => aliases.targets.has(known) && !path.includes(known));
  if (name === undefined) {
    // An alias may lead to a mailbox on the relay's own host, such as ops@localhost.
    const isAddress =
      bareHost(to.smtpAddress) === undefined || !isLocal || (path.length > 0 && to.address.includes("@"));
    return isAddress ? [to] : undefined;
  }
  const targets = (aliases.targets.get(name) ?? []).flatMap((text) => splitAddressList(text)).map(mailboxOf);
  const resolved = targets.map((target) => target && resolveRecipient(target, aliases, [...path, name]));
  return resolved.length > 0 && resolved.every((list) => list !== undefined) ? resolved.flat() : undefined;
}

/** Where the mail for a local name goes. Empty if it would wait for an alias. */
export function addressesOfLocal(name: string, aliases: Aliases): string[] {
  const local = mailboxOf({ name: "", address: name });
  const targets = local && resolveRecipient(local, { ...aliases, publicDomains: [] });
  return targets?.map(({ address }) => address) ?? [];
}

export function needsAlias(to: Mailbox, aliases: Aliases): NeedsSetting {
  const example = `"aliases": { ${JSON.stringify(localName(to))}: "you@example.com" }`;
  const otherwise = isPlainlyLocal(to)
    ? 'An alias named "default" covers every user of this machine, and standard roles such as postmaster.'
    : 'An alias named "default" does not cover it, because it is no user of this machine. If it is a mistake, correct the mail with "jobq edit ID --to ADDRESS".';
  return {
    kind: "needsSetting",
    reason: `no alias gives an address for the local recipient ${to.address}`,
    advice: `Add ${example} to ${aliases.configPath}. ${otherwise}`,
  };
}

function localName(mailbox: Mailbox): string {
  return mailboxKey(mailbox).replace(/@[^@]*$/, "");
}
