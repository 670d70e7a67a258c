import { sha256 } from "../../util/hash.js";

const BYTES = 8192;
const BITS_PER_ID = 4;

/** A Bloom filter that fits in a note. It never misses an id that was added, and with 5,000 in it, it mistakes 1 other id in 200. */
export class IdFilter {
  readonly #bits: Buffer;

  /** `text` is what `toString` gave. */
  constructor(text?: string) {
    this.#bits = text === undefined ? Buffer.alloc(BYTES) : Buffer.from(text, "base64");
  }

  add(id: string): void {
    for (const { byte, mask } of placesOf(id)) this.#bits.writeUInt8(this.#bits.readUInt8(byte) | mask, byte);
  }

  mayHave(id: string): boolean {
    return placesOf(id).every(({ byte, mask }) => this.#bits.readUInt8(byte) & mask);
  }

  toString(): string {
    return this.#bits.toString("base64");
  }
}

function placesOf(id: string): { byte: number; mask: number }[] {
  const hash = Buffer.from(sha256(id), "hex");
  return Array.from({ length: BITS_PER_ID }, (_, index) => {
    const bit = hash.readUInt32BE(4 * index) % (8 * BYTES);
    return { byte: bit >> 3, mask: 1 << (bit & 7) };
  });
}
