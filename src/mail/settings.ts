import { dirname } from "node:path";
import { domainOf, type Mailbox, readMailbox } from "../codec/address/mailbox.js";
import type { Variables } from "../model/task.js";
import { isJobqError, SettingsError } from "../util/errors.js";
import { secretSetting, userPath } from "../util/setting.js";
import { HIDDEN, secretsIn } from "./secrets.js";

export const MAIL_SETTINGS = [
  "SMTP_HOST",
  "SMTP_PORT",
  "SMTP_USER",
  "SMTP_PASS",
  "SMTP_FROM",
  "SMTP_FORCE_FROM",
  "SMTP_BOUNCE_TO",
  "SMTP_TLS",
  "SMTP_CA_FILE",
  "SMTP_HELO",
  "SMTP_OAUTH_TOKEN_URL",
  "SMTP_OAUTH_CLIENT_ID",
  "SMTP_OAUTH_CLIENT_SECRET",
  "SMTP_OAUTH_REFRESH_TOKEN",
  "SMTP_OAUTH_SCOPE",
  "SMTP_DKIM_DOMAIN",
  "SMTP_DKIM_SELECTOR",
  "SMTP_DKIM_KEY_FILE",
  "SMTP_SAVE_TO",
  "SMTP_API",
  "SMTP_API_KEY",
  "SMTP_API_URL",
  "SMTP_API_KEY_ID",
  "SMTP_API_REGION",
  "SMTP_API_DOMAIN",
  "SMTP_API_STREAM",
] as const;
export type MailSetting = (typeof MAIL_SETTINGS)[number];

/** An account has exactly one of these. */
export const DESTINATIONS = ["SMTP_SAVE_TO", "SMTP_HOST", "SMTP_API"] as const;

/** The values of SMTP_API, and the settings that each cannot do without. */
export const API_SETTINGS = {
  ses: ["SMTP_API_REGION", "SMTP_API_KEY_ID", "SMTP_API_KEY"],
  mailgun: ["SMTP_API_KEY"],
  postmark: ["SMTP_API_KEY"],
  resend: ["SMTP_API_KEY"],
  sendgrid: ["SMTP_API_KEY"],
  brevo: ["SMTP_API_KEY"],
  microsoft: ["SMTP_USER", "SMTP_OAUTH_TOKEN_URL", "SMTP_OAUTH_CLIENT_ID"],
} as const satisfies Record<string, readonly MailSetting[]>;
export type ApiName = keyof typeof API_SETTINGS;

/** The settings that only one API can honour, or none. To ignore one would be to send mail otherwise than was asked. */
const ONLY_FOR_API: Partial<Record<MailSetting, ApiName | "none">> = {
  SMTP_BOUNCE_TO: "ses",
  SMTP_API_KEY_ID: "ses",
  SMTP_API_REGION: "ses",
  SMTP_API_DOMAIN: "mailgun",
  SMTP_API_STREAM: "postmark",
  SMTP_CA_FILE: "none",
  SMTP_DKIM_KEY_FILE: "none",
};

const TLS_MODES = ["implicit", "starttls", "none"] as const;
type TlsMode = (typeof TLS_MODES)[number];

/** What an account has whatever its transport. */
export interface SenderSettings {
  /** Where the user should go to change them. */
  readonly envFile: string;
  /** Without it, only jobs with a `from` of their own can go. */
  readonly from?: Mailbox;
  /** Whether `from` takes the place of any other sender. */
  readonly forceFrom?: boolean;
  readonly bounceTo?: Mailbox;
}

export interface MailSettings extends SenderSettings {
  readonly host: string;
  readonly port: number;
  readonly tls: TlsMode;
  readonly caFile?: string;
  readonly helo?: string;
  readonly login?: PasswordLogin | OAuthLogin;
  readonly dkim?: DkimSettings;
  /** The values that no output may show, even where another setting holds them too. */
  readonly secrets: readonly string[];
}

/** Under SMTP_API. A text that the provider has no use for is empty. */
export interface ApiSettings extends SenderSettings {
  readonly api: ApiName;
  /** Replaces the provider's base address. It has no slash at its end. */
  readonly url?: string;
  readonly key: string;
  readonly keyId: string;
  readonly region: string;
  readonly domain: string;
  readonly stream?: string;
  readonly login?: OAuthLogin;
  readonly secrets: readonly string[];
}

/** Under SMTP_SAVE_TO. */
export interface SaveSettings extends SenderSettings {
  readonly folder: string;
}

/** What the history says of a saved mail in place of a relay's reply, before the path. */
export const SAVED_REPLY = "not sent, but saved as";

interface PasswordLogin {
  readonly user: string;
  readonly password: string;
}

export interface OAuthLogin {
  readonly user: string;
  readonly tokenUrl: string;
  readonly clientId: string;
  readonly clientSecret?: string;
  /** Without it, the application logs in as itself. */
  readonly refreshToken?: string;
  readonly scope?: string;
}

export interface DkimSettings {
  readonly domain: string;
  readonly selector: string;
  readonly keyFile: string;
}

/** One account's SMTP_* values, and the file that holds them. Relative paths start from that file's folder. */
export interface MailSource {
  readonly variables: Variables;
  readonly envFile: string;
}

/** The settings that can be given as NAME_FILE: every part of a login. */
const CREDENTIAL = /_(USER|PASS|SECRET|TOKEN|KEY|ID)/;
/** Every name under which a mail setting can be given. */
export const MAIL_VARIABLES = MAIL_SETTINGS.flatMap((name) => (CREDENTIAL.test(name) ? [name, `${name}_FILE`] : name));

const HOST_NAME = /^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_.-]*$/u;
const IPV6 = /^\[?([\da-f]*:[\da-f]*:[\da-f:.]*)\]?$/i;

/** Throws a SettingsError that names the setting at fault. Reads no file and opens no connection. */
export function readDestination(source: MailSource): MailSettings | ApiSettings | SaveSettings {
  const reader = new SettingsReader(source);
  const [chosen, another] = DESTINATIONS.filter((name) => reader.get(name));
  if (another) {
    const outcome = chosen === "SMTP_SAVE_TO" ? "neither saved nor sent" : "not sent";
    throw new SettingsError(
      `${chosen} and ${another} are both set, so mail is ${outcome}`,
      `Keep one of them in ${reader.envFile}`,
    );
  }
  if (chosen === "SMTP_SAVE_TO") return { ...readSender(reader), folder: reader.path("SMTP_SAVE_TO") };
  const isApi = chosen ? chosen === "SMTP_API" : reader.hasAny("SMTP_API_");
  return isApi ? readApiSettings(source) : readMailSettings(source);
}

export function readMailSettings(source: MailSource): MailSettings {
  const reader = new SettingsReader(source);
  const host = readHost(reader);
  const port = readPort(reader);
  return {
    host,
    port,
    tls: readTls(reader, host, port),
    caFile: reader.get("SMTP_CA_FILE") && reader.path("SMTP_CA_FILE"),
    helo: reader.get("SMTP_HELO") && reader.hostName("SMTP_HELO"),
    ...readSender(reader),
    login: readLogin(reader),
    dkim: readDkim(reader),
    secrets: secretsIn((name) => mailSetting(source, name)),
  };
}

function readApiSettings(source: MailSource): ApiSettings {
  const reader = new SettingsReader(source);
  const api = apiNamed(reader.get("SMTP_API"));
  if (!api) throw reader.wrong("SMTP_API", `one of ${Object.keys(API_SETTINGS).join(", ")}`);
  for (const name of API_SETTINGS[api]) reader.require(name, `and ${api} needs it`);
  const unfit = MAIL_SETTINGS.find((name) => reader.get(name) && (ONLY_FOR_API[name] ?? api) !== api);
  if (unfit) throw new SettingsError(`${unfit} cannot be used with ${api}`, `Remove ${unfit} from ${reader.envFile}`);
  const url = reader.get("SMTP_API_URL") && reader.secureUrl("SMTP_API_URL");
  if (url && /[?#]/.test(url)) throw reader.wrong("SMTP_API_URL", "a base address, with no query");
  const sender = readSender(reader);
  return {
    ...sender,
    api,
    url: url?.replace(/\/+$/, ""),
    key: reader.word("SMTP_API_KEY"),
    keyId: reader.word("SMTP_API_KEY_ID"),
    region: api === "ses" ? reader.hostName("SMTP_API_REGION") : "",
    domain: api === "mailgun" ? readSendingDomain(reader, sender) : "",
    stream: reader.get("SMTP_API_STREAM"),
    login: api === "microsoft" ? readOAuth(reader) : undefined,
    secrets: secretsIn((name) => mailSetting(source, name)),
  };
}

export function apiNamed(text = ""): ApiName | undefined {
  return (Object.keys(API_SETTINGS) as ApiName[]).find((name) => name === text.toLowerCase());
}

/** Never each mail's own: Mailgun answers a domain that it does not know as it does a wrong key, which holds all mail. */
function readSendingDomain(reader: SettingsReader, { from }: SenderSettings): string {
  if (from && !reader.get("SMTP_API_DOMAIN")) return domainOf(from);
  return reader.require("SMTP_API_DOMAIN", "and neither is SMTP_FROM") && reader.hostName("SMTP_API_DOMAIN");
}

/** Throws a SettingsError unless these settings can either send mail or save it. */
export function checkMailSource(source: MailSource): void {
  readDestination(source);
}

export function isSavedReply(reply: string | undefined): boolean {
  return reply?.startsWith(SAVED_REPLY) === true;
}

/** Where these settings take a mail, or why they take it nowhere. It holds no secret. */
export function destinationOf(source: MailSource): { relay?: string; saveTo?: string; fault?: string } {
  try {
    const settings = readDestination(source);
    return "folder" in settings ? { saveTo: settings.folder } : { relay: relayName(settings) };
  } catch (error) {
    if (!isJobqError(error, "SETTINGS")) throw error;
    return { fault: error.message };
  }
}

/** The relay as messages name it. */
export function relayName(settings: MailSettings | ApiSettings): string {
  if ("api" in settings) return `the ${settings.api} API`;
  const { host, port, secrets } = settings;
  return `${host.includes(":") ? `[${host}]` : secrets.includes(host) ? HIDDEN : host}:${port}`;
}

export function missingSender({ envFile }: SenderSettings): SettingsError {
  return new SettingsError("SMTP_FROM is not set, so mail has no sender", `Set SMTP_FROM in ${envFile}`);
}

function readHost(reader: SettingsReader): string {
  const host = reader.require("SMTP_HOST", "so there is no relay to send mail through");
  return IPV6.exec(host)?.[1] ?? reader.hostName("SMTP_HOST");
}

function readPort(reader: SettingsReader): number {
  const text = reader.get("SMTP_PORT") ?? "587";
  const port = /^\d+$/.test(text) ? Number(text) : 0;
  if (port < 1 || port > 65_535) throw reader.wrong("SMTP_PORT", "a number from 1 to 65535");
  return port;
}

function readTls(reader: SettingsReader, host: string, port: number): TlsMode {
  const text = reader.get("SMTP_TLS");
  if (text === undefined) {
    if (port === 465) return "implicit";
    return isLoopback(host) ? "none" : "starttls";
  }
  const mode = TLS_MODES.find((known) => known === text.toLowerCase());
  if (mode === undefined) throw reader.wrong("SMTP_TLS", "implicit, starttls or none");
  return mode;
}

function readSender(reader: SettingsReader): SenderSettings {
  const { envFile } = reader;
  const forceFrom = readForceFrom(reader);
  if (forceFrom) reader.require("SMTP_FROM", "though SMTP_FORCE_FROM is");
  return {
    envFile,
    from: readAddress(reader, "SMTP_FROM"),
    forceFrom,
    bounceTo: readAddress(reader, "SMTP_BOUNCE_TO"),
  };
}

export function forcesFrom(source: MailSource): boolean {
  return readForceFrom(new SettingsReader(source));
}

function readForceFrom(reader: SettingsReader): boolean {
  const text = reader.get("SMTP_FORCE_FROM") ?? "false";
  if (!/^(true|yes|on|1|false|no|off|0)$/i.test(text)) throw reader.wrong("SMTP_FORCE_FROM", "true or false");
  return /^(true|yes|on|1)$/i.test(text);
}

function readAddress(reader: SettingsReader, name: MailSetting): Mailbox | undefined {
  try {
    return readMailbox(reader.get(name), name);
  } catch {
    throw reader.wrong(name, 'a single address, such as app@example.com or "Shop, Inc." <app@example.com>');
  }
}

function readLogin(reader: SettingsReader): MailSettings["login"] {
  if (reader.hasAny("SMTP_OAUTH_")) return readOAuth(reader);
  if (!reader.get("SMTP_USER") && !reader.get("SMTP_PASS")) return undefined;
  return {
    user: reader.require("SMTP_USER", "though SMTP_PASS is"),
    password: reader.require("SMTP_PASS", "though SMTP_USER is"),
  };
}

function readOAuth(reader: SettingsReader): OAuthLogin {
  const why = "and an OAuth login needs it";
  const tokenUrl = reader.require("SMTP_OAUTH_TOKEN_URL", why) && reader.secureUrl("SMTP_OAUTH_TOKEN_URL");
  const refreshToken = reader.get("SMTP_OAUTH_REFRESH_TOKEN");
  return {
    user: reader.require("SMTP_USER", why),
    tokenUrl,
    clientId: reader.require("SMTP_OAUTH_CLIENT_ID", why),
    clientSecret: refreshToken
      ? reader.get("SMTP_OAUTH_CLIENT_SECRET")
      : reader.require("SMTP_OAUTH_CLIENT_SECRET", "and neither is SMTP_OAUTH_REFRESH_TOKEN"),
    refreshToken,
    scope: reader.get("SMTP_OAUTH_SCOPE"),
  };
}

function readDkim(reader: SettingsReader): DkimSettings | undefined {
  if (!reader.hasAny("SMTP_DKIM_")) return undefined;
  const why = "and a DKIM signature needs it";
  return {
    domain: reader.require("SMTP_DKIM_DOMAIN", why) && reader.hostName("SMTP_DKIM_DOMAIN"),
    selector: reader.require("SMTP_DKIM_SELECTOR", why) && reader.hostName("SMTP_DKIM_SELECTOR"),
    keyFile: reader.require("SMTP_DKIM_KEY_FILE", why) && reader.path("SMTP_DKIM_KEY_FILE"),
  };
}

function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|\[?::1\]?)$/i.test(host);
}

/** Throws a SettingsError if it is given as NAME_FILE, and that file cannot be used. */
export function mailSetting({ variables, envFile }: MailSource, name: string): string | undefined {
  return CREDENTIAL.test(name) ? secretSetting(variables, name, dirname(envFile)) : variables[name];
}

class SettingsReader {
  readonly envFile: string;
  readonly #source: MailSource;

  constructor(source: MailSource) {
    this.envFile = source.envFile;
    this.#source = source;
  }

  /** An empty setting is an absent one. Spaces count only in a password. */
  get(name: MailSetting): string | undefined {
    const value = mailSetting(this.#source, name);
    return (name === "SMTP_PASS" ? value : value?.trim()) || undefined;
  }

  hasAny(prefix: string): boolean {
    return MAIL_SETTINGS.some((name) => name.startsWith(prefix) && this.get(name));
  }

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

  /** The value is never quoted back: it may be a password, or a URL that holds one, put here by mistake. */
  wrong(name: MailSetting, expected: string): SettingsError {
    return new SettingsError(`${name} must be ${expected}`, `Correct ${name} in ${this.envFile}`);
  }
}
