// Every mail setting that there is: the shared ones, and those that the providers declare.
import { PROVIDER_SETTINGS } from "./api/registry.js";
import { isDistinctive } from "./secrets.js";
import { canBeInFile, type MailSetting, type MailSource, mailSetting, SHARED_SETTINGS } from "./settings/source.js";

export const MAIL_SETTINGS: readonly MailSetting[] = [...SHARED_SETTINGS, ...PROVIDER_SETTINGS];

/** Every name under which a mail setting can be given. */
export const MAIL_VARIABLES: readonly string[] = MAIL_SETTINGS.flatMap((name) =>
  canBeInFile(name) ? [name, `${name}_FILE`] : name,
);

const SECRET_SETTINGS = MAIL_SETTINGS.filter(isSecretSetting);

export function isSecretSetting(name: MailSetting): boolean {
  return /_(PASS|SECRET|TOKEN|KEY)$/.test(name);
}

/** The secrets among an account's settings, whether or not its login uses them. */
export function secretsOf(source: MailSource): string[] {
  const url = mailSetting(source, "SMTP_OAUTH_TOKEN_URL") ?? "";
  const inUrl = URL.canParse(url) ? [...new URL(url).searchParams.values()] : [];
  const secrets = [...SECRET_SETTINGS.map((name) => mailSetting(source, name)), ...inUrl.filter(isDistinctive)];
  return secrets.flatMap((secret) => secret?.trim() || []);
}
