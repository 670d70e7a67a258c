// The token of an unsubscribe link holds the address and the list, encrypted and signed, so it needs no record of the
// mail. It is the id of a secret, a MAC of the text, and the text under AES-CTR with that MAC as the IV (as in RFC 5297).
// Secrets are rows of the block list, so every host has them, and a backup or a move takes them along.
// A token is made as the mail is sent, so it is right for a corrected address too.
import { createCipheriv, createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import { type BlockStore, NEVER } from "../../model/blocks.js";

export interface Subscription {
  readonly address: string;
  readonly list: string;
}

/** Begins the name of each row that is a secret. */
export const SECRET = "secret ";
const CURRENT = `${SECRET}current`;

const ID_BYTES = 6;
const KEY_BYTES = 32;
const MAC_BYTES = 16;
/** The text is padded to a multiple of this, so that a link says little of the address's length. */
const PADDING = 32;
const TOKEN = /(?:unsubscribe-)?([\w-]{72,})/i;

/**
 * @internal An id, a key for the MAC and a key for the cipher. Two processes may each make one at the same moment. Both then stay
 * good, since each is also stored under its id.
 */
export async function currentSecret(store: BlockStore): Promise<Buffer> {
  const [row] = await store.find([CURRENT]);
  if (row) return Buffer.from(row.text, "hex");
  const secret = randomBytes(ID_BYTES + 2 * KEY_BYTES);
  for (const name of [nameOf(secret), CURRENT]) await store.put([{ name, text: secret.toString("hex"), until: NEVER }]);
  return secret;
}

/** @internal */
export function makeToken(secret: Buffer, { address, list }: Subscription): string {
  const json = Buffer.from(JSON.stringify([address, list]));
  const text = Buffer.alloc(Math.ceil(json.length / PADDING) * PADDING, " ").fill(json, 0, json.length);
  const mac = macOf(secret, text);
  return Buffer.concat([secret.subarray(0, ID_BYTES), mac, crypt(secret, mac, text)]).toString("base64url");
}

/** Takes a token, or the subject of a mail that holds one. Undefined unless this queue made it. */
export async function readToken(store: BlockStore, given: string): Promise<Subscription | undefined> {
  const token = TOKEN.exec(given)?.[1] ?? "";
  const bytes = Buffer.from(token, "base64url");
  // Node decodes several spellings to the same bytes.
  if (bytes.length <= ID_BYTES + MAC_BYTES || bytes.toString("base64url") !== token) return undefined;
  const [row] = await store.find([nameOf(bytes)]);
  if (!row) return undefined;
  const secret = Buffer.from(row.text, "hex");
  const mac = bytes.subarray(ID_BYTES, ID_BYTES + MAC_BYTES);
  const text = crypt(secret, mac, bytes.subarray(ID_BYTES + MAC_BYTES));
  if (!timingSafeEqual(mac, macOf(secret, text))) return undefined;
  const [address, list] = JSON.parse(text.toString());
  return { address, list };
}

/** Takes a secret or a token, which begin with the same id. */
function nameOf(bytes: Buffer): string {
  return SECRET + bytes.toString("hex", 0, ID_BYTES);
}

function macOf(secret: Buffer, text: Buffer): Buffer {
  const key = secret.subarray(ID_BYTES, ID_BYTES + KEY_BYTES);
  return createHmac("sha256", key).update(text).digest().subarray(0, MAC_BYTES);
}

/** In counter mode, encrypting and decrypting are the same. */
function crypt(secret: Buffer, iv: Buffer, bytes: Buffer): Buffer {
  return createCipheriv("aes-256-ctr", secret.subarray(-KEY_BYTES), iv).update(bytes);
}
