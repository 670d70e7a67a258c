import { MINUTE, SECOND } from "../../util/duration.js";
import type { OAuthLogin } from "../settings.js";
import { causeOf } from "./connection.js";

/** `refused` tells a fault of the account from one of the token server or the way to it. */
export class TokenError extends Error {
  readonly refused: boolean;

  constructor(message: string, refused: boolean) {
    super(message);
    this.refused = refused;
  }
}

/** Gets access tokens (RFC 6749) and keeps each until shortly before it expires. */
export class OAuthTokens {
  readonly #login: OAuthLogin;
  #refreshToken: string | undefined;
  #access: { token: string; until: number } | undefined;

  constructor(login: OAuthLogin) {
    this.#login = login;
    this.#refreshToken = login.refreshToken;
  }

  get secrets(): (string | undefined)[] {
    const token = this.#access?.token;
    return [this.#login.clientSecret, this.#refreshToken, token, token && this.#bearerOf(token)];
  }

  /** The argument of AUTH XOAUTH2, if a token that should still be good is at hand. */
  get keptBearer(): string | undefined {
    return this.#access && Date.now() < this.#access.until ? this.#bearerOf(this.#access.token) : undefined;
  }

  async newBearer(signal: AbortSignal): Promise<string> {
    const { status, answer } = await this.#request(signal);
    const { access_token: token, refresh_token: nextRefreshToken, expires_in: seconds } = answer;
    if (typeof token !== "string") {
      const words = [`HTTP ${status}`, answer.error, answer.error_description].filter(Boolean).join(": ");
      throw new TokenError(words, status < 500);
    }
    if (this.#refreshToken && typeof nextRefreshToken === "string") this.#refreshToken = nextRefreshToken;
    this.#access = { token, until: Date.now() + (Number(seconds) || 0) * SECOND - MINUTE };
    return this.#bearerOf(token);
  }

  async #request(signal: AbortSignal): Promise<{ status: number; answer: Record<string, unknown> }> {
    const { tokenUrl, clientId, clientSecret, scope } = this.#login;
    const body = new URLSearchParams({
      grant_type: this.#refreshToken ? "refresh_token" : "client_credentials",
      client_id: clientId,
      ...(clientSecret && { client_secret: clientSecret }),
      ...(this.#refreshToken && { refresh_token: this.#refreshToken }),
      ...(scope && { scope }),
    });
    try {
      // To follow a redirect would be to post the secrets to an address that the user did not give.
      const response = await fetch(tokenUrl, { method: "POST", body, redirect: "manual", signal });
      return { status: response.status, answer: Object(await response.json().catch(() => undefined)) };
    } catch (error) {
      throw new TokenError(causeOf(Object(error).cause ?? error), false);
    }
  }

  #bearerOf(token: string): string {
    return Buffer.from(`user=${this.#login.user}\x01auth=Bearer ${token}\x01\x01`).toString("base64");
  }
}
