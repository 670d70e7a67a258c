// Comparing addresses: the one that a person types in a search, and those that a record holds.
import { unlessThrows } from "../../util/errors.js";
import { splitAddressList } from "./list.js";
import { smtpAddressOf } from "./mailbox.js";
import { INVISIBLE } from "./patterns.js";

const PLAIN = /^[\w+-]+(?:\.[\w+-]+)*@[\w.-]+$/;
const WHOLE_DOMAIN = /^\*?@(\*\.)?(.+)$/;
const MAILTO = /mailto:([^?>\s]*)[^>\s]*/i;

/** `mailboxKey`, for a bare address or a local name. */
export function addressKey(address: string): string {
  return ((!PLAIN.test(address) && smtpAddressOf(address)) || address).toLowerCase();
}

/** The keys of the addresses in a text as someone typed or pasted it: with a name, as a link, or as `add` takes it. */
export function typedAddresses(text: string): string[] {
  const unlinked = text.replace(MAILTO, (_, address) => unlessThrows(() => decodeURIComponent(address)) ?? address);
  const items = splitAddressList(unlinked.replace(INVISIBLE, ""));
  return items.flatMap(({ address }) => smtpAddressOf(address)?.toLowerCase() ?? []);
}

/** The same for addresses or one domain, which comes as `@example.net`, or as `@*.example.net` for its subdomains. */
export function typedEntries(text: string): string[] {
  const [, subdomains = "", domain] = WHOLE_DOMAIN.exec(text.replace(INVISIBLE, "").trim()) ?? [];
  if (domain === undefined) return typedAddresses(text);
  const address = smtpAddressOf(`any@${domain}`);
  return address ? [address.replace("any@", `@${subdomains}`)] : [];
}

/** The entries of a list that cover an address's key: itself, its domain, and the subdomains of each domain above. */
export function entriesCovering(key: string): string[] {
  const domain = key.slice(key.lastIndexOf("@") + 1);
  const parents = [...domain.matchAll(/\./g)].map(({ index }) => `@*${domain.slice(index)}`);
  return [key, `@${domain}`, ...parents];
}
