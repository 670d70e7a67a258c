// Address lists as other programs write them: with comments and groups, and with local names such as `root`.
import type { Mailbox } from "./mailbox.js";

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
export const LOCAL_NAME = /^[^\s\p{C}"(),:;<>@]{1,64}$/u;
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
