// Comparing addresses: the one that a person types in a search, and those that a record holds.
import { unlessThrows } from "../util/errors.js";
import { smtpAddressOf } from "./message/address.js";
import { INVISIBLE } from "./message/address-patterns.js";
import { splitAddressList } from "./raw/addresses.js";

const PLAIN = /^[\w+-]+(?:\.[\w+-]+)*@[\w.-]+$/;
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
