export const HIDDEN = "[hidden]";
const SECRET_SETTINGS = ["SMTP_PASS", "SMTP_OAUTH_CLIENT_SECRET", "SMTP_OAUTH_REFRESH_TOKEN", "SMTP_API_KEY"];
/** A shorter secret could be part of an ordinary word, and to hide it there would tell what it is. */
const DISTINCTIVE_LENGTH = 8;

/** The secrets among an account's settings, whether or not its login uses them. */
export function secretsIn(setting: (name: string) => string | undefined): string[] {
  const url = setting("SMTP_OAUTH_TOKEN_URL") ?? "";
  const inUrl = URL.canParse(url) ? [...new URL(url).searchParams.values()] : [];
  const all = [...SECRET_SETTINGS.map(setting), ...inUrl.filter(isDistinctive)];
  return all.flatMap((secret) => secret?.trim() || []);
}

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

function isDistinctive(secret: string): boolean {
  return secret.length >= DISTINCTIVE_LENGTH;
}
