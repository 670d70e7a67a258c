import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { messageOf, SettingsError } from "../../model/errors.js";
import { MINUTE } from "../../util/duration.js";
import { onPossiblePipe } from "../../util/pipes.js";
import { decodeText } from "../../util/text.js";
import { dkimSigner, type Signer } from "../message/dkim.js";
import type { MailSetting, MailSettings } from "../settings.js";
import { replyIn, SmtpConnection } from "./connection.js";
import { OAuthTokens } from "./oauth.js";

const LONGEST_SET_UP = MINUTE;

/** The relay was reached, and said no to the login. */
export class LoginError extends Error {}

/** The settings put to use: their files read, and their secrets kept. Throws a SettingsError for an unusable file. */
export class SmtpAccount {
  readonly settings: MailSettings;
  readonly sign: Signer | undefined;
  readonly #ca: string | undefined;
  readonly #password: { user: string; pass: string } | undefined;
  readonly #tokens: OAuthTokens | undefined;

  constructor(settings: MailSettings) {
    const { caFile, dkim, login } = settings;
    this.settings = settings;
    this.#ca = caFile && this.#load("SMTP_CA_FILE", caFile, certificatesIn);
    this.sign = dkim && this.#load("SMTP_DKIM_KEY_FILE", dkim.keyFile, (pem) => dkimSigner(dkim, pem));
    if (login && "password" in login) this.#password = { user: login.user, pass: login.password };
    else if (login) this.#tokens = new OAuthTokens(login);
  }

  /** In every form in which a server has seen them, and so could say them back. */
  get secrets(): string[] {
    if (!this.#password) return this.#tokens?.secrets.filter((secret) => secret !== undefined) ?? [];
    const { user, pass } = this.#password;
    return [pass, ...[pass, `\0${user}\0${pass}`].map((text) => Buffer.from(text).toString("base64"))];
  }

  /** A connection that is ready for mail. */
  async connect(cancel?: AbortSignal): Promise<SmtpConnection> {
    // One deadline for it all: a relay that trickles bytes never trips a timeout on silence.
    const setUp = new AbortController();
    const deadline = setTimeout(() => setUp.abort(new Error("no answer within a minute")), LONGEST_SET_UP);
    const abort = (): void => setUp.abort(cancel?.reason);
    cancel?.addEventListener("abort", abort);
    const connection = new SmtpConnection(this.settings, this.#ca);
    try {
      await connection.greet(setUp.signal);
      await this.#logIn(connection, setUp.signal);
      return connection;
    } catch (error) {
      connection.destroy();
      throw error;
    } finally {
      clearTimeout(deadline);
      cancel?.removeEventListener("abort", abort);
    }
  }

  async #logIn(connection: SmtpConnection, signal: AbortSignal): Promise<void> {
    try {
      if (this.#password) await connection.logIn(this.#password, signal);
      if (this.#tokens) await logInWithToken(connection, this.#tokens, signal);
    } catch (error) {
      const reply = replyIn(error);
      throw reply === undefined || reply.startsWith("421") ? error : new LoginError(reply);
    }
  }

  #load<T>(name: MailSetting, path: string, use: (text: string) => T): T {
    try {
      return use(decodeText(onPossiblePipe(() => readFileSync(path))));
    } catch (error) {
      // A key pasted in place of its path must not be quoted back.
      const fault = path.includes("-----") ? "it must be the path of a file" : messageOf(error);
      throw new SettingsError(
        `${name} cannot be used: ${fault}`,
        `Correct the file, or ${name} in ${this.settings.envFile}`,
      );
    }
  }
}

async function logInWithToken(connection: SmtpConnection, tokens: OAuthTokens, signal: AbortSignal): Promise<void> {
  const kept = tokens.keptBearer;
  try {
    if (kept) return await connection.logIn({ bearer: kept }, signal);
  } catch (error) {
    // A token can be withdrawn before its time, so only the refusal of a new one counts.
    if (!connection.isOpen) throw error;
  }
  await connection.logIn({ bearer: await tokens.newBearer(signal) }, signal);
}

/** Node takes any text as a list of authorities, and then trusts nobody. */
function certificatesIn(pem: string): string {
  try {
    new X509Certificate(pem);
    return pem;
  } catch {
    throw new Error("it holds no certificate in PEM form");
  }
}
