// The patterns that name Unicode classes. They take a millisecond to build, and a plain address needs none of them.
const ATOM = String.raw`[^\s\p{C}"(),.:;<>@[\\\]]+`;
export const LOCAL_PART = new RegExp(String.raw`^(?:${ATOM}(?:\.${ATOM})*|"[ !#-;=?-[\]-~]+")$`, "u");
/** Some mobile carriers gave out `kei..7` and `kei.`, which SMTP allows only in quotes. */
export const STRAY_DOTS = new RegExp(String.raw`^\.*${ATOM}(?:\.+${ATOM})*\.*$`, "u");
/** What comes along when an address is copied from a page. A joiner inside a word of another script is spelling. */
export const INVISIBLE = /(?!(?<=[^\P{L}a-zA-Z]|\p{M})[\u200c\u200d][^\P{L}a-zA-Z])\p{Default_Ignorable_Code_Point}/gu;
export const BLANK = /^[\s\p{Default_Ignorable_Code_Point}]*$/u;
/** Variation selectors are left at the end of a name, where they belong to its last character. */
export const NAME_PADDING = /^[\s\p{Cf}]+|[\s\p{Cf}]+$/gu;
