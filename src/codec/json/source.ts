import type { Bytes } from "../../util/bytes.js";
import { decodeText, markedEncoding } from "../../util/text.js";
import { NEWLINE } from "./scan.js";
import type { Position } from "./syntax.js";

/** Bytes that are read a stretch at a time, so that a large file never has to fit in memory. */
export interface ByteSource {
  readonly size: number;
  /** Gives fewer than `length` bytes only at the end. */
  read(position: number, length: number): Bytes;
}

const UTF8_MARK_LENGTH = 3;
const BLOCK = 1 << 20;

export function sourceOf(bytes: Uint8Array): ByteSource {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  return { size: buffer.length, read: (position, length) => buffer.subarray(position, position + length) };
}

/** The text as UTF-8 with no byte-order mark. Only text in another encoding is read whole. */
export function asUtf8(source: ByteSource): ByteSource {
  const start = source.read(0, UTF8_MARK_LENGTH);
  const encoding = markedEncoding(start);
  if (encoding === undefined && !start.subarray(0, 2).includes(0)) return source;
  if (encoding !== "utf-8") return sourceOf(Buffer.from(decodeText(source.read(0, source.size))));
  return {
    size: source.size - UTF8_MARK_LENGTH,
    read: (position, length) => source.read(position + UTF8_MARK_LENGTH, length),
  };
}

export function* blocksOf(source: ByteSource, end: number = source.size): Generator<Bytes> {
  for (let at = 0; at < end; at += BLOCK) yield source.read(at, Math.min(BLOCK, end - at));
}

export function isSpace(byte: number | undefined): boolean {
  return byte === 0x20 || byte === NEWLINE || byte === 0x0d || byte === 0x09;
}

export function isBlank(source: ByteSource): boolean {
  for (const block of blocksOf(source)) if (!block.every(isSpace)) return false;
  return true;
}

export function positionOf(source: ByteSource, offset: number): Position {
  let line = 1;
  let column = 1;
  const decoder = new TextDecoder();
  for (const block of blocksOf(source, offset)) {
    for (let at = block.indexOf(NEWLINE); at !== -1; at = block.indexOf(NEWLINE, at + 1)) line++;
    const lineStart = block.lastIndexOf(NEWLINE) + 1;
    column = (lineStart > 0 ? 1 : column) + decoder.decode(block.subarray(lineStart), { stream: true }).length;
  }
  return { line, column };
}
