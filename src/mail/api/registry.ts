import { type MailSetting, SHARED_SETTINGS } from "../settings/source.js";
import type { Provider } from "./provider.js";
import { brevo } from "./providers/brevo.js";
import { mailgun } from "./providers/mailgun.js";
import { microsoft } from "./providers/microsoft.js";
import { postmark } from "./providers/postmark.js";
import { resend } from "./providers/resend.js";
import { sendgrid } from "./providers/sendgrid.js";
import { ses } from "./providers/ses.js";

/** In the order in which help and errors list them. */
export const PROVIDERS: readonly Provider[] = [ses, mailgun, postmark, resend, sendgrid, brevo, microsoft];

export const PROVIDER_NAMES = PROVIDERS.map(({ name }) => name);

/** The settings that exist only because a provider declares them. */
export const PROVIDER_SETTINGS = [
  ...new Set(PROVIDERS.flatMap(({ settings = {} }) => Object.keys(settings) as MailSetting[])),
].filter((name) => !SHARED_SETTINGS.some((shared) => shared === name));

export function providerNamed(text = ""): Provider | undefined {
  return PROVIDERS.find(({ name }) => name === text.toLowerCase());
}
