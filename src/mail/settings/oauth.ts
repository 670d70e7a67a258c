import type { SettingsReader } from "./reader.js";

export interface OAuthLogin {
  readonly user: string;
  readonly tokenUrl: string;
  readonly clientId: string;
  readonly clientSecret?: string;
  /** Without a refresh token, the application logs in as itself. */
  readonly refreshToken?: string;
  readonly scope?: string;
}

export function readOAuth(reader: SettingsReader): OAuthLogin {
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
