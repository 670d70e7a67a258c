import type { NeedsSetting } from "../../model/task.js";
import { type Mailbox, mailboxKey } from "../message/address.js";
import { mailboxesIn } from "../message/mail.js";
import { isLocalRecipient, mailboxOf, splitAddressList } from "./address-list.js";
import { isFinished } from "./mail.js";

/** `aliases` in config.json. */
export interface Aliases {
  readonly configPath: string;
  /** By name, in lower case. A target is an address, or the name of another alias. */
  readonly targets: ReadonlyMap<string, readonly string[]>;
}

/** Who gets the mail for this recipient. Undefined for a local one that no alias leads to good addresses from. */
export function resolveRecipient(to: Mailbox, aliases: Aliases, path: readonly string[] = []): Mailbox[] | undefined {
  const names = isLocalRecipient(to) ? [mailboxKey(to), localName(to), "default"] : [mailboxKey(to)];
  const name = names.find((known) => aliases.targets.has(known) && !path.includes(known));
  if (name === undefined) {
    // An alias may lead to a mailbox on the relay's own host, such as ops@localhost.
    const isAddress = !isLocalRecipient(to) || (path.length > 0 && to.address.includes("@"));
    return isAddress ? [to] : undefined;
  }
  const targets = (aliases.targets.get(name) ?? []).flatMap(splitAddressList).map(mailboxOf);
  const resolved = targets.map((target) => target && resolveRecipient(target, aliases, [...path, name]));
  return resolved.length > 0 && resolved.every((list) => list !== undefined) ? resolved.flat() : undefined;
}

/** The aliases that a job's data needs for its local recipients, and that do not exist. */
export function missingAliases(data: string, aliases: Aliases): NeedsSetting[] {
  const locals = mailboxesIn(data).filter(isLocalRecipient);
  // Aliases apply only to finished messages.
  if (locals.length === 0 || !isFinished(JSON.parse(data))) return [];
  return locals.filter((to) => !resolveRecipient(to, aliases)).map((to) => needsAlias(to, aliases));
}

export function needsAlias(to: Mailbox, { configPath }: Aliases): NeedsSetting {
  const example = `"aliases": { ${JSON.stringify(localName(to))}: "you@example.com" }`;
  return {
    kind: "needsSetting",
    reason: `no alias gives an address for the local recipient ${to.address}`,
    advice: `Add ${example} to ${configPath}. An alias named "default" covers every local recipient.`,
  };
}

function localName(mailbox: Mailbox): string {
  return mailboxKey(mailbox).replace(/@[^@]*$/, "");
}
