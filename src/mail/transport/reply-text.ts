/** An address or a link can hold any word. Each becomes "@". */
export function withoutNames(line: string): string {
  return line.replace(/[^\s:]+@\S+|https?:\/\/\S+/g, "@");
}

export function mentionsAddress(text: string, address: string): boolean {
  const words = text.toLowerCase().split(/[\s,;:<>()"']+/);
  return words.some((word) => word.includes("@") && word.replace(/\.+$/, "") === address.toLowerCase());
}

const MAX_REPLY_LENGTH = 2000;

/** Joins the lines of a reply, without the codes that each of them repeats. */
export function oneLine(reply: string): string {
  return reply
    .slice(0, MAX_REPLY_LENGTH)
    .replace(/^(\d{3})-/, "$1 ")
    .replace(/\r?\n\d{3}[ -](\d\.\d+\.\d+ )?/g, " ")
    .replace(/\s+/g, " ")
    .trim();
}
