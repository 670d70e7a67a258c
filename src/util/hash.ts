import { hash } from "node:crypto";

/** In hex. Text is hashed as UTF-8. */
export function sha256(content: string | Uint8Array): string {
  return hash("sha256", content);
}

/** FNV-1a. It tells texts apart, and is no protection against someone who wants a collision. */
export function fnv1a(text: string): number {
  let sum = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) sum = Math.imul(sum ^ text.charCodeAt(at), 0x01000193);
  return sum >>> 0;
}

/** `fnv1a` as 8 hex digits. */
export function shortHash(text: string): string {
  return fnv1a(text).toString(16).padStart(8, "0");
}
