import { dirname } from "node:path";
import { SettingsError } from "../../util/errors.js";
import { userPath } from "../../util/setting.js";
import { type MailSetting, type MailSource, mailSetting, SHARED_SETTINGS } from "./source.js";

const HOST_NAME = /^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_.-]*$/u;

/** Reads and checks single settings. Each SettingsError names the setting at fault, and the file to correct. */
export class SettingsReader {
  readonly envFile: string;
  readonly #source: MailSource;

  constructor(source: MailSource) {
    this.envFile = source.envFile;
    this.#source = source;
  }

  /** An empty setting counts as absent. Every value except a password is trimmed. */
  get(name: MailSetting): string | undefined {
    const value = mailSetting(this.#source, name);
    return (name === "SMTP_PASS" ? value : value?.trim()) || undefined;
  }

  hasAny(prefix: string, among: readonly MailSetting[] = SHARED_SETTINGS): boolean {
    return among.some((name) => name.startsWith(prefix) && this.get(name));
  }

  /** `why` ends the message, as in "SMTP_USER is not set, though SMTP_PASS is". */
  require(name: MailSetting, why: string): string {
    const value = this.get(name);
    if (value === undefined) throw new SettingsError(`${name} is not set, ${why}`, `Set ${name} in ${this.envFile}`);
    return value;
  }

  hostName(name: MailSetting): string {
    const value = this.get(name) ?? "";
    if (!HOST_NAME.test(value)) throw this.wrong(name, "a bare name, with no scheme, port or spaces");
    return value;
  }

  /** An address that secrets may be sent to. */
  secureUrl(name: MailSetting): string {
    const value = this.get(name) ?? "";
    const url = URL.canParse(value) ? new URL(value) : undefined;
    const isPrivate = url?.protocol === "https:" || (url?.protocol === "http:" && isLoopback(url.hostname));
    if (!isPrivate || url.username || url.password) throw this.wrong(name, "an https:// address with no login in it");
    return value;
  }

  /** A value that fits in an HTTP header. */
  word(name: MailSetting): string {
    const value = this.get(name) ?? "";
    if (/[^!-~]/.test(value)) throw this.wrong(name, "one word of ASCII characters, as the provider gave it");
    return value;
  }

  path(name: MailSetting): string {
    return userPath(dirname(this.envFile), this.get(name) ?? "");
  }

  /** The error never quotes the value, because that may be a password that was put here by mistake. */
  wrong(name: MailSetting, expected: string): SettingsError {
    return new SettingsError(`${name} must be ${expected}`, `Correct ${name} in ${this.envFile}`);
  }
}

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|\[?::1\]?)$/i.test(host);
}
