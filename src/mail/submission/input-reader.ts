import { megabytes } from "../../model/limits.js";
import { InputError } from "../../util/errors.js";

export type ByteChunks = Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

/**
 * This is longer than any end mark, such as a lone dot. So many bytes are held back, because a mark may span two
 * chunks.
 */
const OVERLAP = 8;
/** Stands before each piece, so that a mark on its first line follows a line end like any other. */
const LINE_END = "\r\n";

/** Reads a source piece by piece, as Latin-1 text with one character for each byte. */
export class InputReader {
  readonly #chunks: Iterator<Uint8Array> | AsyncIterator<Uint8Array>;
  #unread = "";

  constructor(source: ByteChunks) {
    this.#chunks = Symbol.asyncIterator in source ? source[Symbol.asyncIterator]() : source[Symbol.iterator]();
  }

  /**
   * Reads up to `mark`, or else to the end of the input. More than `limit` bytes are an InputError: at once, or with
   * `drain` when the mark has been reached, so that reading can go on after it.
   */
  async readUntil(
    mark: RegExp | undefined,
    limit: number,
    drain = false,
  ): Promise<{ text: string; isMarked: boolean }> {
    const pieces: string[] = [];
    let size = -LINE_END.length;
    let window = LINE_END + this.#unread;
    for (;;) {
      const found = mark?.exec(window);
      const chunk = found ? undefined : await this.#nextChunk();
      const end = found?.index ?? (chunk === undefined ? window.length : Math.max(0, window.length - OVERLAP));
      size += end;
      if (size <= limit) pieces.push(window.slice(0, end));
      window = window.slice(end + (found?.[0].length ?? 0)) + (chunk ?? "");
      if (chunk !== undefined && (drain || size <= limit)) continue;
      this.#unread = window;
      if (size <= limit) return { text: pieces.join("").slice(LINE_END.length), isMarked: Boolean(found) };
      throw new InputError(`the message is larger than the limit of ${megabytes(limit)}`, "Nothing was queued.");
    }
  }

  async #nextChunk(): Promise<string | undefined> {
    const { done, value } = await this.#chunks.next();
    return done ? undefined : Buffer.from(value).toString("latin1");
  }
}
