import { randomUUID } from "node:crypto";
import fs from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { MINUTE, SECOND } from "../../util/duration.js";
import { messageOf, systemCode, unlessCode } from "../../util/errors.js";
import { using } from "../../util/files.js";
import { sha256 } from "../../util/hash.js";
import type { OAuthLogin } from "../settings/oauth.js";
import { redactor } from "./redact.js";
import { causeOf, type Transport, type Unavailable } from "./transport.js";

interface TokenResponse {
  readonly status: number;
  readonly answer: Record<string, unknown>;
  /** The refresh token to use from now on. */
  readonly replacement?: string;
}

/** `refused` tells a fault of the account from one of the token server or the way to it. */
export class TokenError extends Error {
  constructor(
    message: string,
    readonly refused: boolean,
  ) {
    super(message);
  }

  explain({
    secrets,
    settings,
    loginAdvice = "",
  }: Pick<Transport, "secrets" | "settings" | "loginAdvice">): Unavailable {
    const words = redactor(secrets)(this.message);
    const reason = `the OAuth token server ${this.refused ? "refused the login" : "is unavailable"} (${words})`;
    const advice = this.refused ? loginAdvice : `Check SMTP_OAUTH_TOKEN_URL in ${settings.envFile}`;
    return { stage: "unavailable", kind: this.refused ? "login" : "temporary", reason, advice };
  }
}

/** OAuth's names for a temporary fault: RFC 6749, 4.1.2.1, and RFC 8628, 3.5. */
const TEMPORARY_ERRORS: unknown[] = ["server_error", "temporarily_unavailable", "slow_down"];
const MAX_REFRESH_MS = 30 * SECOND;
/** A lock that is this old was left by a process that died. */
const LOCK_STALE_MS = MAX_REFRESH_MS + 10 * SECOND;
const LOCK_POLL_MS = 50;

/** Gets access tokens (RFC 6749) and keeps each until shortly before it expires. */
export class OAuthTokens {
  /** Every token so far, since a server may quote one that has been replaced. */
  readonly secrets = new Set<string>();
  readonly #login: OAuthLogin;
  readonly #refreshToken: RefreshToken | undefined;
  #access: { token: string; until: number } | undefined;

  constructor(login: OAuthLogin, envFile: string) {
    this.#login = login;
    if (login.refreshToken) this.#refreshToken = new RefreshToken(login, login.refreshToken, envFile);
  }

  /** An access token that should still be good, if one is at hand. */
  get kept(): string | undefined {
    return this.#access && Date.now() < this.#access.until ? this.#access.token : undefined;
  }

  async renew(signal: AbortSignal): Promise<string> {
    const stored = this.#refreshToken;
    // A refresh is not cancelled with the run: the answer may hold the only token that still works.
    const { status, answer } = await (stored?.use(signal, (token) =>
      this.#request(AbortSignal.timeout(MAX_REFRESH_MS), token),
    ) ?? this.#request(signal));
    const { access_token: token, expires_in: seconds, error, error_description: description } = answer;
    if (typeof token !== "string") {
      const words = [`HTTP ${status}`, error, description].filter(Boolean).join(": ");
      const isTemporary = status >= 500 || status === 429 || status === 408 || TEMPORARY_ERRORS.includes(error);
      const unsaved =
        !isTemporary && stored?.saveError ? `; new refresh tokens cannot be saved: ${stored.saveError}` : "";
      throw new TokenError(words + unsaved, !isTemporary && (status !== 200 || error !== undefined));
    }
    this.secrets.add(token).add(this.xoauth2(token));
    this.#access = { token, until: Date.now() + (Number(seconds) || 0) * SECOND - MINUTE };
    return token;
  }

  /** The argument of AUTH XOAUTH2. */
  xoauth2(token: string): string {
    return Buffer.from(`user=${this.#login.user}\x01auth=Bearer ${token}\x01\x01`).toString("base64");
  }

  async #request(signal: AbortSignal, refreshToken?: string): Promise<TokenResponse> {
    const { tokenUrl, clientId, clientSecret, scope } = this.#login;
    const body = new URLSearchParams({
      grant_type: refreshToken ? "refresh_token" : "client_credentials",
      client_id: clientId,
      ...(clientSecret && { client_secret: clientSecret }),
      ...(refreshToken && { refresh_token: refreshToken }),
      ...(scope && { scope }),
    });
    try {
      // To follow a redirect would be to post the secrets to an address that the user did not give.
      const response = await fetch(tokenUrl, { method: "POST", body, redirect: "manual", signal });
      const answer = Object(await response.json().catch(() => undefined));
      const replacement = typeof answer.refresh_token === "string" ? answer.refresh_token : undefined;
      for (const token of [refreshToken, replacement]) if (token) this.secrets.add(token);
      return { status: response.status, answer, replacement };
    } catch (error) {
      throw new TokenError(causeOf(error), false);
    }
  }
}

/**
 * A token server may replace the refresh token each time it is used (RFC 6749, 6), and may end the grant if an old one
 * comes back. So the newest token is kept in a private file beside the settings, and processes take turns to use it.
 */
class RefreshToken {
  /** Why the file cannot be written. Mail still goes, since many servers never replace a token. */
  saveError: string | undefined;
  readonly #file: string;
  readonly #configured: string;
  #unsaved: string | undefined;

  constructor({ tokenUrl, clientId, user }: OAuthLogin, configured: string, envFile: string) {
    this.#file = `${envFile}.oauth-${sha256(JSON.stringify([tokenUrl, clientId, user])).slice(0, 12)}`;
    this.#configured = configured;
  }

  /** Gives `refresh` the newest token while no other process has it, and keeps any replacement. */
  async use<Result extends { replacement?: string }>(
    signal: AbortSignal,
    refresh: (token: string) => Promise<Result>,
  ): Promise<Result> {
    const unlock = await lock(`${this.#file}.lock`, signal).catch((error: unknown) => {
      if (signal.aborted) throw signal.reason;
      this.#noteError(error);
    });
    try {
      const token = this.#unsaved ?? this.#read() ?? this.#configured;
      const result = await refresh(token);
      const newest = result.replacement || token;
      if (newest !== token || this.#unsaved) this.#save(newest);
      return result;
    } finally {
      unlock?.();
    }
  }

  /** The file records which configured token it replaces, and is dropped when the user sets another. */
  #read(): string | undefined {
    try {
      const { replaces, token } = JSON.parse(fs.readFileSync(this.#file, "utf8"));
      if (replaces === sha256(this.#configured) && typeof token === "string") return token;
      fs.rmSync(this.#file);
    } catch (error) {
      if (systemCode(error) === "EACCES") this.#noteError(error);
    }
    return undefined;
  }

  #noteError(error: unknown): void {
    this.saveError = `${systemCode(error) ?? messageOf(error)} in ${dirname(this.#file)}`;
  }

  #save(token: string): void {
    const draft = `${this.#file}.${randomUUID()}`;
    try {
      syncAfter(fs.openSync(draft, "wx", 0o600), (descriptor) => {
        giveToFolderOwner(descriptor, draft);
        fs.writeFileSync(descriptor, JSON.stringify({ format: 1, replaces: sha256(this.#configured), token }));
      });
      fs.renameSync(draft, this.#file);
      syncAfter(fs.openSync(dirname(this.#file), "r"));
      this.#unsaved = undefined;
    } catch (error) {
      this.#unsaved = token;
      this.#noteError(error);
      if (fs.existsSync(draft)) fs.rmSync(draft);
    }
  }
}

/**
 * The lock is a folder with one entry, named for its holder. A rename onto a folder succeeds only while that is empty,
 * and an abandoned entry is removed by name, so two waiters cannot both take over.
 */
async function lock(path: string, signal: AbortSignal): Promise<() => void> {
  for (; ; await sleep(LOCK_POLL_MS, undefined, { signal })) {
    const holder = randomUUID();
    const offer = `${path}.${holder}`;
    fs.mkdirSync(offer, 0o700);
    try {
      fs.writeFileSync(join(offer, holder), "");
      const folder = fs.openSync(offer, fs.constants.O_DIRECTORY | fs.constants.O_NOFOLLOW);
      syncAfter(folder, () => giveToFolderOwner(folder, offer));
      fs.renameSync(offer, path);
      return () => release(path, holder);
    } catch (error) {
      release(offer, holder);
      if (!["ENOTEMPTY", "EEXIST"].includes(systemCode(error) ?? "")) throw error;
    }
    for (const other of unlessGone(() => fs.readdirSync(path)) ?? []) {
      const since = unlessGone(() => fs.lstatSync(join(path, other)).mtimeMs) ?? 0;
      if (Math.abs(Date.now() - since) > LOCK_STALE_MS) release(path, other);
    }
  }
}

function release(path: string, holder: string): void {
  unlessGone(() => fs.unlinkSync(join(path, holder)));
  unlessGone(() => fs.rmdirSync(path));
}

/** Another process may release the lock, or take it, between any two steps. */
function unlessGone<T>(step: () => T): T | undefined {
  return unlessCode(["ENOENT", "ENOTEMPTY", "EEXIST"], step);
}

/** Otherwise one `sudo jobq doctor` would lock the home's own user out of the token. */
function giveToFolderOwner(descriptor: number, path: string): void {
  if (process.getuid?.() !== 0) return;
  const { uid, gid } = fs.statSync(dirname(path));
  fs.fchownSync(descriptor, uid, gid);
}

function syncAfter(descriptor: number, change?: (descriptor: number) => void): void {
  using(descriptor, () => {
    change?.(descriptor);
    fs.fsyncSync(descriptor);
  });
}
