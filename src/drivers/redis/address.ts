import type { ConnectionConfig } from "../../model/driver.js";
import { isJobqError, SettingsError } from "../../model/errors.js";
import { readAuthority } from "../tls.js";

export interface RedisAddress {
  readonly host: string;
  readonly port: number;
  readonly db: number;
  readonly secure: boolean;
  /** The authorities to trust, in place of the public ones. */
  readonly ca?: string;
  readonly username?: string;
  readonly password?: string;
}

export function readAddress(config: ConnectionConfig): RedisAddress {
  try {
    const url = new URL(String(config.url));
    const { protocol, hostname, port, pathname, search, hash, username, password } = url;
    const secure = protocol === "rediss:";
    const knownSearch = !search || (secure && /^\?sslrootcert=[^&]+$/.test(search));
    // An unescaped / ? or # in a password would pass part of it off as the host or the path.
    if (/^rediss?:$/.test(protocol) && hostname && /^(\/\d*)?$/.test(pathname) && knownSearch && !hash) {
      return {
        host: hostname.replace(/^\[|\]$/g, ""),
        port: Number(port || 6379),
        db: Number(pathname.slice(1)),
        secure,
        ca: readAuthority(config, url)?.pem,
        username: decodeURIComponent(username) || undefined,
        password: decodeURIComponent(password) || undefined,
      };
    }
  } catch (error) {
    if (isJobqError(error)) throw error;
  }
  throw new SettingsError(
    `the "url" of connection "${config.name}" is not of the form redis://[user:password@]host[:port][/database]`,
    "No job was touched. Use rediss:// for TLS, which alone may end in ?sslrootcert=FILE. Percent-encode any / ? # or % in the password.",
  );
}
