// The aliases that turn local names such as `root` into addresses.
import { splitAddressList } from "../../codec/address/list.js";
import { type Mailbox, mailboxKey } from "../../codec/address/mailbox.js";
import type { NeedsSetting } from "../../model/task.js";
import { InputError } from "../../util/errors.js";
import { bareHost, isLocalRecipient, mailboxOf } from "./addresses.js";
import { isMachineUser } from "./machine.js";

/** The roles of RFC 2142 and of a stock /etc/aliases that cannot be a person's name, so their case does not matter. */
const TECHNICAL_ROLE = /^(postmaster|mailer-daemon|hostmaster|webmaster|usenet|uucp|ftp)$/i;
/**
 * These count as roles only in lower case. `Sales` may be part of a customer's name, as in `Sales, acme@example.com`.
 */
const OTHER_ROLE = /^(root|nobody|daemon|operator|abuse|noc|security|news|www|info|marketing|sales|support)$/;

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
