import { hostname } from "node:os";
import { domainOf } from "../message/address.js";
import type { MailSettings } from "../settings.js";

const FULL_NAME = /^(?!localhost\b)([a-z\d-]+\.)+(?!localdomain$)[a-z][a-z\d-]*$/i;
const SHORT_NAME = /^(?!localhost$)[a-z][a-z\d-]*$/i;

/**
 * The name to give in EHLO. Google's relay turns away `localhost` and `[127.0.0.1]`, and a strict Postfix any name
 * without a dot. So a host with no full name goes by its sender's domain.
 */
export function heloName({ helo, from, bounceTo }: MailSettings, host: string = hostname()): string {
  const domains = [from, bounceTo].map((mailbox) => mailbox && domainOf(mailbox));
  const fullName = [host, ...domains].find((name) => name && FULL_NAME.test(name));
  return helo ?? fullName ?? (SHORT_NAME.test(host) ? host : "[127.0.0.1]");
}
