// The input of `add --batch`. A backup holds every attachment, so for a queue that keeps those on disk it can be far
// larger than memory. It is then read a stretch at a time, from the file itself or from a copy of what a pipe gave.
import {
  closeSync,
  createReadStream,
  existsSync,
  fstatSync,
  openSync,
  readSync,
  statSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { ByteSource } from "../../codec/json/source.js";
import { InputError, systemCode, whyUnreadable } from "../../model/errors.js";
import { newJobId } from "../../model/job.js";
import { MEGABYTE } from "../../model/limits.js";
import { type BatchOptions, batchTooLarge } from "../../queue/add/batch.js";
import type { AddResult } from "../../queue/add/draft.js";
import { MAX_BATCH_BYTES } from "../../queue/add/draft-list.js";
import type { JobQueue } from "../../queue/job-queue.js";
import { onPossiblePipe } from "../../util/pipes.js";
import { nameOf, readBytes, takeStdin } from "./input.js";

/** Up to this much of a pipe is simply held in memory. */
const SMALL_INPUT = 16 * MEGABYTE;

export async function addBatch(queue: JobQueue, path: string, batchOptions: BatchOptions): Promise<AddResult> {
  const options = { ...batchOptions, fileName: nameOf(path) };
  const { detachesAttachments, file: queueFile = "" } = queue.info;
  if (!detachesAttachments) return queue.addBatch(await readBytes(path, MAX_BATCH_BYTES), options);
  const input = await open(path, existsSync(dirname(queueFile)) ? dirname(queueFile) : tmpdir()).catch((error) => {
    if (systemCode(error) === undefined) throw error;
    throw new InputError(`cannot read ${nameOf(path)}: ${whyUnreadable(error)}`, "Nothing was queued.");
  });
  if (typeof input !== "number") return queue.addBatch(input, options);
  return queue.addBatch(sourceOfFile(input), options).finally(() => closeSync(input));
}

/** Gives a descriptor, or the bytes of a small pipe. The copy of a large one goes in `folder`, and has no name there. */
async function open(path: string, folder: string): Promise<number | Buffer> {
  if (path !== "-" && onPossiblePipe(() => statSync(path)).isFile()) return openSync(path, "r");
  const chunks: Buffer[] = [];
  let copy: number | undefined;
  let size = 0;
  for await (const chunk of path === "-" ? takeStdin() : createReadStream(path)) {
    size += chunk.length;
    if (size > MAX_BATCH_BYTES) throw batchTooLarge(nameOf(path));
    chunks.push(chunk);
    if (size <= SMALL_INPUT) continue;
    copy ??= openNameless(folder);
    for (const waiting of chunks.splice(0)) writeFileSync(copy, waiting);
  }
  return copy ?? Buffer.concat(chunks);
}

function openNameless(folder: string): number {
  const path = join(folder, `.${newJobId()}.tmp`);
  const file = openSync(path, "wx+", 0o600);
  unlinkSync(path);
  return file;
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
