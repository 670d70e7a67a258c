// The addresses of a raw message, and the aliases that turn local names such as `root` into addresses.
import { type ListedAddress, LOCAL_NAME, type RecipientWords, splitAddressList } from "../../codec/address/list.js";
import { domainOf, type Mailbox, mailboxKey, refuseAddress, smtpAddressOf } from "../../codec/address/mailbox.js";
import type { NeedsSetting } from "../../model/task.js";
import { InputError } from "../../util/errors.js";
import { bytesOf, type Entity, headerText } from "./entity.js";
import { isFullHostName, isMachineUser, shortHostName } from "./machine.js";

/** The roles of RFC 2142 and of a stock /etc/aliases that cannot be a person's name, so their case does not matter. */
const TECHNICAL_ROLE = /^(postmaster|mailer-daemon|hostmaster|webmaster|usenet|uucp|ftp)$/i;
/**
 * These count as roles only in lower case. `Sales` may be part of a customer's name, as in `Sales, acme@example.com`.
 */
const OTHER_ROLE = /^(root|nobody|daemon|operator|abuse|noc|security|news|www|info|marketing|sales|support)$/;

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

/**
 * The mailboxes that get this recipient's mail. Undefined for a local recipient whose aliases lead to no valid address.
 */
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
