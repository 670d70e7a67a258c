/** In hex. Text is hashed as UTF-8. */
export function sha256(content: string | Uint8Array): string {
  // An import of node:crypto would slow every `add`.
  return process.getBuiltinModule("node:crypto").createHash("sha256").update(content).digest("hex");
}

/** FNV-1a. It tells texts apart, and is no protection against someone who wants a collision. */
export function fnv1a(text: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return hash >>> 0;
}

/** `fnv1a` as 8 hex digits. */
export function shortHash(text: string): string {
  return fnv1a(text).toString(16).padStart(8, "0");
}
