import { MINUTE, SECOND } from "../../util/duration.js";
import type { OAuthLogin } from "../settings.js";
import { causeOf } from "./connection.js";
import { LONGEST_REFRESH, RefreshToken } from "./refresh-token.js";

interface TokenResponse {
  readonly status: number;
  readonly answer: Record<string, unknown>;
  /** The refresh token to use from now on. */
  readonly replacement?: string;
}

/** `refused` tells a fault of the account from one of the token server or the way to it. */
export class TokenError extends Error {
  readonly refused: boolean;

  constructor(message: string, refused: boolean) {
    super(message);
    this.refused = refused;
  }
}

/** OAuth's names for a fault that passes: RFC 6749, 4.1.2.1, and RFC 8628, 3.5. */
const PASSING_ERRORS: unknown[] = ["server_error", "temporarily_unavailable", "slow_down"];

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

  /** The argument of AUTH XOAUTH2, if a token that should still be good is at hand. */
  get keptBearer(): string | undefined {
    return this.#access && Date.now() < this.#access.until ? this.#bearerOf(this.#access.token) : undefined;
  }

  async newBearer(signal: AbortSignal): Promise<string> {
    const stored = this.#refreshToken;
    // A refresh is not cancelled with the run: the answer may hold the only token that still works.
    const { status, answer } = await (stored?.use(signal, (token) =>
      this.#request(AbortSignal.timeout(LONGEST_REFRESH), token),
    ) ?? this.#request(signal));
    const { access_token: token, expires_in: seconds, error, error_description: description } = answer;
    if (typeof token !== "string") {
      const words = [`HTTP ${status}`, error, description].filter(Boolean).join(": ");
      const isPassing = status >= 500 || status === 429 || status === 408 || PASSING_ERRORS.includes(error);
      const unsaved =
        !isPassing && stored?.saveError ? `; new refresh tokens cannot be saved: ${stored.saveError}` : "";
      throw new TokenError(words + unsaved, !isPassing && (status !== 200 || error !== undefined));
    }
    this.secrets.add(token).add(this.#bearerOf(token));
    this.#access = { token, until: Date.now() + (Number(seconds) || 0) * SECOND - MINUTE };
    return this.#bearerOf(token);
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
      throw new TokenError(causeOf(Object(error).cause ?? error), false);
    }
  }

  #bearerOf(token: string): string {
    return Buffer.from(`user=${this.#login.user}\x01auth=Bearer ${token}\x01\x01`).toString("base64");
  }
}
