import { UsageError } from "../../model/errors.js";

interface Searchable {
  readonly id: string;
  readonly key?: string;
  readonly recipients?: readonly string[];
}

/** Whether `search` is part of the job's id, its key or a recipient's address, in any letter case. */
export function matchesSearch({ id, key = "", recipients = [] }: Searchable, search: string): boolean {
  const wanted = folded(search.trim());
  return [id, key, ...recipients].some((text) => folded(text).includes(wanted));
}

export function checkedOffset(offset: number | undefined = 0): number {
  if (Number.isSafeInteger(offset) && offset >= 0) return offset;
  throw new UsageError("offset must be a whole number, 0 or more");
}

function folded(text: string): string {
  return text.normalize().toLowerCase();
}

/** `address` is in lower case. */
export function hasAddress(addresses: readonly string[] | undefined, address: string): boolean {
  return addresses?.some((other) => other.toLowerCase() === address) ?? false;
}
