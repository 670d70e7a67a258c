import type { SettingsReader } from "./reader.js";

export interface DkimSettings {
  readonly domain: string;
  readonly selector: string;
  readonly keyFile: string;
}

export function readDkim(reader: SettingsReader): DkimSettings | undefined {
  if (!reader.hasAny("SMTP_DKIM_")) return undefined;
  const why = "and a DKIM signature needs it";
  return {
    domain: reader.require("SMTP_DKIM_DOMAIN", why) && reader.hostName("SMTP_DKIM_DOMAIN"),
    selector: reader.require("SMTP_DKIM_SELECTOR", why) && reader.hostName("SMTP_DKIM_SELECTOR"),
    keyFile: reader.require("SMTP_DKIM_KEY_FILE", why) && reader.path("SMTP_DKIM_KEY_FILE"),
  };
}
