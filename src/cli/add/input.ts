// The files that `add` is pointed at. `-` is standard input, which is never read unless it is named.
import { closeSync, createReadStream, fstatSync, openSync, readFileSync, readSync, statSync } from "node:fs";
import type { ByteSource } from "../../codec/json/source.js";
import type { BatchOptions } from "../../jobs/add/batch.js";
import type { AddResult } from "../../jobs/add/draft.js";
import { MAX_BATCH_BYTES } from "../../jobs/add/draft-list.js";
import { MAX_JOB_BYTES, megabytes } from "../../model/limits.js";
import type { JobQueue } from "../../queue/job-queue.js";
import {
  InputError,
  systemCode,
  UsageError,
  unlessThrows,
  whyUnreadable,
  withErrorLocation,
} from "../../util/errors.js";
import { onPossiblePipe } from "../../util/files.js";
import { decodeText } from "../../util/text.js";

let stdinWasRead = false;

export function nameOf(source: string): string {
  return source === "-" ? "standard input" : source;
}

/** Refuses more than `limit` bytes, without reading all of the input. */
export async function readBytes(source: string, limit: number = MAX_JOB_BYTES): Promise<Buffer> {
  const tooLarge = (): InputError =>
    new InputError(`${nameOf(source)} is larger than the limit of ${megabytes(limit)}`, "Nothing was queued.");
  try {
    const stats = source === "-" ? undefined : onPossiblePipe(() => statSync(source));
    if (stats && stats.size > limit) throw tooLarge();
    if (stats?.isFile()) return readFileSync(source);
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of stats ? createReadStream(source) : takeStdin()) {
      size += chunk.length;
      if (size > limit) throw tooLarge();
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  } catch (error) {
    if (systemCode(error) === undefined) throw error;
    throw new InputError(`cannot read ${nameOf(source)}: ${whyUnreadable(error)}`, "Nothing was queued.");
  }
}

export async function readText(source: string): Promise<string> {
  const bytes = await readBytes(source);
  return withErrorLocation(nameOf(source), () => decodeText(bytes));
}

/** The value of a flag that takes `JSON`, `@FILE` or `-`, and what to call it in an error. */
export async function readJsonFlag(flag: string, value: string): Promise<{ text: string; place: string }> {
  const source = value === "-" ? value : /^@(.+)/s.exec(value)?.[1];
  // A shell's "$(cat file)" brings the file's byte-order mark along.
  if (source === undefined) return { text: value.replace(/^\ufeff/, ""), place: flag };
  return { text: await readText(source), place: nameOf(source) };
}

function takeStdin(): AsyncIterable<Buffer> {
  if (stdinWasRead) throw new UsageError("only one flag can read standard input");
  stdinWasRead = true;
  return process.stdin;
}

/**
 * A backup holds every attachment, so for a queue that keeps those on disk it can be far larger than memory. A file is
 * then read piece by piece. A pipe is always read whole.
 */
export async function addBatch(queue: JobQueue, path: string, batchOptions: BatchOptions): Promise<AddResult> {
  const options = { ...batchOptions, fileName: nameOf(path) };
  // A file that cannot be opened is left to `readBytes`, which says why.
  const file = queue.info.detachesAttachments && path !== "-" ? unlessThrows(() => openIfFile(path)) : undefined;
  if (file === undefined) return queue.addBatch(await readBytes(path, MAX_BATCH_BYTES), options);
  return queue.addBatch(sourceOfFile(file), options).finally(() => closeSync(file));
}

function openIfFile(path: string): number | undefined {
  return onPossiblePipe(() => statSync(path)).isFile() ? openSync(path, "r") : undefined;
}

function sourceOfFile(file: number): ByteSource {
  const { size } = fstatSync(file);
  return {
    size,
    read(position, length) {
      const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(length, size - position)));
      if (readSync(file, bytes, 0, bytes.length, position) === bytes.length) return bytes;
      throw new InputError("the file changed while it was being read", "Nothing was queued. Try again.");
    },
  };
}
