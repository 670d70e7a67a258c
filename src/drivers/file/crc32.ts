import { crc32 as zlibCrc32 } from "node:zlib";

/** Loading zlib takes about as long as summing this many bytes here, and most commands sum far fewer. */
const BYTES_WITHOUT_ZLIB = 16 * 1024;
const POLYNOMIAL = 0xedb88320;

const REMAINDERS = new Int32Array(256);
for (let byte = 0; byte < REMAINDERS.length; byte++) {
  let remainder = byte;
  for (let bit = 0; bit < 8; bit++) remainder = (remainder >>> 1) ^ (remainder & 1 ? POLYNOMIAL : 0);
  REMAINDERS[byte] = remainder;
}

let summed = 0;

/** zlib's CRC-32. `previous` is the checksum of what came before `data`. */
export function crc32(data: Uint8Array | string, previous = 0): number {
  summed += data.length;
  // zlib forgets `previous` when it is given an empty buffer.
  if (summed > BYTES_WITHOUT_ZLIB && data.length > 0) return zlibCrc32(data, previous);
  const bytes = typeof data === "string" ? Buffer.from(data) : data;
  let sum = ~previous;
  for (let at = 0; at < bytes.length; at++)
    sum = (sum >>> 8) ^ (REMAINDERS[(sum ^ (bytes[at] as number)) & 0xff] as number);
  return ~sum >>> 0;
}
