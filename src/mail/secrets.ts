export const HIDDEN = "[hidden]";
/** A shorter secret could be part of an ordinary word, and hiding it there would give it away. */
const DISTINCTIVE_LENGTH = 8;

/** A secret in each form in which a server may have seen it, and so could say it back. */
export function wireForms(secret: string): string[] {
  const formEncoded = new URLSearchParams({ "": secret }).toString().slice(1);
  return [...new Set([secret, secret.replace(/\s+/g, " "), formEncoded, Buffer.from(secret).toString("base64")])];
}

/** A setting's value for a message, with any secret in it hidden, and any login of a URL. */
export function hideSecrets(value: string, secrets: readonly string[]): string {
  if (secrets.includes(value)) return HIDDEN;
  const hidden = secrets.filter(isDistinctive).reduce((text, secret) => text.replaceAll(secret, HIDDEN), value);
  return hidden.replace(/(:\/\/?)\S*@/, `$1${HIDDEN}@`);
}

export function isDistinctive(secret: string): boolean {
  return secret.length >= DISTINCTIVE_LENGTH;
}
