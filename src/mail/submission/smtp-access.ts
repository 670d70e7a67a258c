// Who may hand mail to the listener: a client from an allowed range, or one that has the password.

import { timingSafeEqual } from "node:crypto";
import { readFileSync } from "node:fs";
import { BlockList, isIP } from "node:net";
import { createSecureContext, type SecureContext } from "node:tls";
import { messageOf, SettingsError, UsageError } from "../../util/errors.js";
import { sha256 } from "../../util/hash.js";
import type { SessionRules } from "./smtp-session.js";

export interface AccessOptions {
  /** Addresses or ranges, such as `192.168.1.0/24`, whose clients need no login. */
  allow?: string | readonly string[];
  /** What other clients log in with. Default: `JOBQ_LISTEN_PASS`. */
  password?: string;
  /** The PEM files for STARTTLS. Without `tlsKey`, the certificate's file holds the key too. */
  tlsCert?: string;
  tlsKey?: string;
}

const MIN_PASSWORD_LENGTH = 16;
const MAX_RECIPIENTS = 1000;
/** The widest ranges are those of the largest private networks, 10.0.0.0/8 and fc00::/7. */
const IPV4 = { family: "ipv4", widest: 8, bits: 32 } as const;
const IPV6 = { family: "ipv6", widest: 7, bits: 128 } as const;

/** @internal */
export class SmtpAccess {
  readonly certificate: SecureContext | undefined;
  readonly #allowed = new BlockList();
  readonly #isPassword: SessionRules["isPassword"];

  /** Throws unless the options let someone in, and keep the world out. */
  constructor({ allow = [], password, tlsCert, tlsKey }: AccessOptions) {
    const ranges = [allow].flat().flatMap((list) => String(list).split(","));
    if (!password && ranges.length === 0) {
      throw new SettingsError(
        "the listener has neither a password nor an allowed range, and is never an open relay",
        "Set JOBQ_LISTEN_PASS in .env, or name the clients' addresses, as in --allow 127.0.0.1",
      );
    }
    for (const range of ranges) this.#allow(range.trim());
    this.#isPassword = password ? passwordCheck(password) : undefined;
    this.certificate = (tlsCert ?? tlsKey) === undefined ? undefined : readCertificate(tlsCert, tlsKey);
  }

  rulesFor(address: string, isEncrypted: boolean): SessionRules {
    const isThisHost = address === "::1" || address.startsWith("127.");
    return {
      needsLogin: !this.#allowed.check(address, familyOf(address).family),
      isPassword: isEncrypted || isThisHost ? this.#isPassword : undefined,
      tls: this.certificate && (isEncrypted ? "active" : "offered"),
      maxRecipients: MAX_RECIPIENTS,
    };
  }

  /**
   * Why this client could never send, even with a login. It is told at once, so that it does not send its password in
   * vain.
   */
  whyBarred(address: string): string | undefined {
    const { needsLogin, isPassword } = this.rulesFor(address, this.certificate !== undefined);
    if (!needsLogin || isPassword) return undefined;
    const noLogin = this.#isPassword ? ", and without a certificate no password is taken from another host" : "";
    return `${address} is not in an allowed range${noLogin}`;
  }

  #allow(range: string): void {
    const [, address = "", length] = /^([^/%]*)(?:\/(\d+))?$/.exec(range) ?? [];
    const { family, widest, bits } = familyOf(address);
    const prefix = Number(length ?? bits);
    if (!isIP(address) || prefix > bits)
      throw new UsageError(`"${range}" is not an address or a range`, "Write one such as 10.0.0.5 or 192.168.1.0/24.");
    this.#allowed.addSubnet(address, prefix, family);
    // An IPv6 range as narrow as ::1/64 holds all of IPv4, and so its first address.
    if (prefix < widest || this.#allowed.check("0.0.0.0")) {
      throw new UsageError(
        `the range ${range} is too wide, and would make the listener an open relay`,
        "Allow only your own network, or have clients log in with JOBQ_LISTEN_PASS.",
      );
    }
  }
}

function familyOf(address: string): typeof IPV4 | typeof IPV6 {
  return address.includes(":") ? IPV6 : IPV4;
}

function passwordCheck(password: string): (given: string) => boolean {
  if (password.trim().length < MIN_PASSWORD_LENGTH) {
    throw new SettingsError(
      `JOBQ_LISTEN_PASS must have at least ${MIN_PASSWORD_LENGTH} characters`,
      "Make one with: openssl rand -hex 24",
    );
  }
  return (given) => timingSafeEqual(Buffer.from(sha256(given)), Buffer.from(sha256(password)));
}

function readCertificate(certFile: string | undefined, keyFile = certFile): SecureContext {
  const advice = "Give --tls-cert and --tls-key the PEM files of a certificate and of its key, with no passphrase.";
  if (!certFile || !keyFile) throw new UsageError("STARTTLS needs both a certificate and its key", advice);
  try {
    return createSecureContext({ cert: readFileSync(certFile), key: readFileSync(keyFile) });
  } catch (error) {
    throw new SettingsError(`cannot use the certificate ${certFile}: ${messageOf(error)}`, advice);
  }
}
