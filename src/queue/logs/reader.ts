import { constants, fstatSync, openSync } from "node:fs";
import { readAt, unlessMissing } from "../../drivers/file/disk.js";
import { StorageError, systemCode, UsageError, whyUnreadable } from "../../model/errors.js";
import type { Bytes } from "../../util/bytes.js";
import { using } from "../../util/descriptors.js";
import type { JobLogFiles, Segment } from "./folder.js";

/** A stretch of what one attempt printed. It may begin or end in the middle of a character. */
export interface LogPart {
  readonly attempt: number;
  /** When the attempt started, in Unix milliseconds. No two attempts of a job have the same. */
  readonly startedAt: number;
  /** Where `bytes` begin in all that the attempt printed. */
  readonly offset: number;
  /** How many bytes just before `offset` were not kept, for the size limit or for lack of disk space. */
  readonly missing: number;
  readonly bytes: Bytes;
}

export interface LogParts {
  readonly parts: LogPart[];
  /** Give this as `from` to read on. It is short text, and good in any process. */
  readonly next: string;
  /** The read stopped at `maxBytes`, and more can be read at once. */
  readonly hasMore: boolean;
}

export const LOG_START = "0-0";

export function readParts(files: JobLogFiles, from: string, maxBytes: number): LogParts {
  const position = /^(\d{1,16})-(\d{1,16})$/.exec(from);
  if (!position) throw new UsageError("from must be the `next` of an earlier read of the log");
  let [startedAt, offset] = [Number(position[1]), Number(position[2])];
  const parts: LogPart[] = [];
  let room = maxBytes;
  for (const segment of withReadErrors(files, () => files.segments())) {
    if (room === 0) break;
    if (segment.startedAt < startedAt) continue;
    const reached = segment.startedAt === startedAt ? offset : 0;
    const start = Math.max(reached, segment.offset);
    const bytes = withReadErrors(files, () => readSegment(segment, start - segment.offset, room));
    if (!bytes || (bytes.length === 0 && start === reached)) continue;
    ({ startedAt } = segment);
    parts.push({ attempt: segment.attempt, startedAt, offset: start, missing: start - reached, bytes });
    offset = start + bytes.length;
    room -= bytes.length;
  }
  return { parts, next: `${startedAt}-${offset}`, hasMore: room === 0 };
}

/** Undefined if the segment was deleted since it was listed. */
function readSegment({ path }: Segment, position: number, most: number): Buffer | undefined {
  const read = (file: number): Buffer =>
    readAt(file, position, Math.max(0, Math.min(most, fstatSync(file).size - position)));
  return unlessMissing(() => using(openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW), read));
}

function withReadErrors<Result>({ subfolder }: JobLogFiles, read: () => Result): Result {
  try {
    return read();
  } catch (error) {
    if (systemCode(error) === undefined) throw error;
    throw new StorageError(
      `cannot read the logs in ${subfolder}: ${whyUnreadable(error)}`,
      "The job is not affected. Logs are private to the user who ran the job, so read them as that user.",
    );
  }
}
