// Addresses as other programs write them: with comments and groups, and with local names such as `root`,
// which aliases turn into addresses.
import { hostname } from "node:os";
import type { NeedsSetting } from "../../model/task.js";
import { type Mailbox, mailboxKey, refuseAddress, smtpAddressOf } from "../message/address.js";
import { bytesOf, type Entity, headerText } from "./entity.js";

/** One item of an address list, unchecked. Its name may still hold encoded words. */
export type ListedAddress = Pick<Mailbox, "name" | "address">;

/** The envelope sender of a mail that must draw no bounce. */
export const NULL_SENDER: Mailbox = { name: "", address: "<>", smtpAddress: "" };

/** A quote or a comment that is never closed takes in the rest, so that no text is searched twice. */
const TOKEN = /"(?:[^"\\]|\\.)*"?|\((?:[^()\\]|\\.|\([^()]*\))*\)?|<[^<>]*>|\[[^[\]]*\]|[^"(<[,;:]+|./gs;
const LOCAL_NAME = /^[^\s\p{C}"(),:;<>@]{1,64}$/u;

/** RFC 5322, 3.4. The members of a group are listed in its place. */
export function splitAddressList(text: string): ListedAddress[] {
  const items: ListedAddress[] = [];
  let tokens: string[] = [];
  for (const token of [...(text.match(TOKEN) ?? []), ","]) {
    if (token === "," || token === ";") items.push(...itemOf(tokens));
    // What stands before a colon is the name of a group.
    if (token === "," || token === ";" || token === ":") tokens = [];
    else tokens.push(token);
  }
  return items;
}

function itemOf(tokens: readonly string[]): ListedAddress[] {
  const enclosedBy = (open: string, close: string): string[] =>
    tokens.filter((token) => token[0] === open && token.endsWith(close));
  const [comments, angled] = [enclosedBy("(", ")"), enclosedBy("<", ">")];
  const words = tokens.filter((token) => !comments.includes(token));
  const inner = (token: string): string => token.slice(1, -1).replace(/\\(.)/g, "$1");
  const comment = comments.map(inner).join(" ");
  // Two addresses with no comma between them stay one item, which is then refused whole.
  if (angled.length !== 1) {
    const address = words.join("").trim();
    return address ? [{ name: comment, address }] : [];
  }
  const phrase = words.filter((word) => word !== angled[0]).map((word) => (/^".*"$/s.test(word) ? inner(word) : word));
  return [{ name: phrase.join("").trim() || comment, address: angled.join("").slice(1, -1).trim() }];
}

/** The addresses in every field that has one of these names. */
export function addressesIn(entity: Pick<Entity, "fields">, names: readonly string[]): ListedAddress[] {
  const fields = entity.fields.filter(({ name }) => names.includes(name));
  return fields.flatMap((field) => splitAddressList(headerText(bytesOf(field), entity)));
}

/** Undefined unless the item is an address or a local name. */
export function mailboxOf({ name, address }: ListedAddress): Mailbox | undefined {
  const smtpAddress = LOCAL_NAME.test(address) ? address : smtpAddressOf(address);
  return smtpAddress === undefined ? undefined : { name, address, smtpAddress };
}

export function requireMailbox(item: ListedAddress, place: string): Mailbox {
  return mailboxOf(item) ?? refuseAddress(item.address, place);
}

/** Whether it names a user of this machine. A mistyped `ada@gmail` does not, so no alias gets Ada's mail. */
export function isLocalRecipient({ smtpAddress }: Mailbox): boolean {
  const host = bareHost(smtpAddress);
  return host === "" || host === "localhost" || (host !== undefined && host === hostname().toLowerCase().split(".")[0]);
}

/** Whether it lacks a public domain, without which no relay takes a sender. */
export function isLocalSender({ smtpAddress }: Mailbox): boolean {
  return bareHost(smtpAddress) !== undefined;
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
