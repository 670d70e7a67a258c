import { createPrivateKey } from "node:crypto";
import { buffer } from "node:stream/consumers";
import DKIM from "nodemailer/lib/dkim";
import { unlessThrows } from "../../util/errors.js";
import type { DkimSettings } from "../settings/dkim.js";

export type Signer = (message: Buffer) => Promise<Buffer>;

const MIN_KEY_BITS = 1024;
/** Some relays, such as Amazon SES, replace these two headers, which would void a signature that covered them. */
const UNSIGNED_HEADERS = "message-id:date";

/** Throws for a key that cannot sign. Given one, nodemailer would send the mail unsigned and say nothing. */
export function dkimSigner({ domain, selector }: DkimSettings, pem: string): Signer {
  if (!isUsable(pem)) {
    throw new Error(`it is not an RSA private key in PEM form, of ${MIN_KEY_BITS} bits or more and with no passphrase`);
  }
  const dkim = new DKIM({
    domainName: domain,
    keySelector: selector,
    privateKey: createPrivateKey(pem),
    skipFields: UNSIGNED_HEADERS,
  });
  return (message) => buffer(dkim.sign(message));
}

function isUsable(pem: string): boolean {
  const key = unlessThrows(() => createPrivateKey({ key: pem, passphrase: "" }));
  return key?.asymmetricKeyType === "rsa" && (key.asymmetricKeyDetails?.modulusLength ?? 0) >= MIN_KEY_BITS;
}
