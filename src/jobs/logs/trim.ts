// Keeps the logs within their age and their total size. A sweep looks at every file, so it must be rare. One small
// file tells every run when the next is due: its name is the period of the last sweep, and its length counts what has
// been logged since. Runs add to that count by appending, which needs no lock.
// `promises` is loaded on first use, where an import of node:fs/promises would slow every command.
import { constants, fstatSync, openSync, promises, statSync, writeSync } from "node:fs";
import { join } from "node:path";
import { grant } from "../../drivers/file/access.js";
import { unlessDiskFails } from "../../drivers/file/disk.js";
import { MEGABYTE } from "../../model/limits.js";
import { DAY, SECOND } from "../../util/duration.js";
import { using } from "../../util/files.js";
import { groupBy } from "../../util/group.js";
import { logFolderOf, SEGMENT_NAME, SUBFOLDER_NAME } from "./folder.js";
import { logAccess } from "./writer.js";

const MAX_TOTAL_LOG_BYTES = 500 * MEGABYTE;
/** Sizes are counted in whole blocks of this many bytes, which also bounds the number of tiny files. */
const BLOCK = 8192;
/** A sweep frees this share of the total, and the next is due when that much has been logged. */
const HEADROOM = 0.1;
const TALLY_PREFIX = "swept-";

interface LogFile {
  readonly path: string;
  /** The same for all the segments of one attempt. */
  readonly attempt: string;
  readonly blocks: number;
  readonly writtenAt: number;
}

export class LogTrimmer {
  /** How often old logs are looked for, in milliseconds: daily, unless the history is very short. */
  readonly period: number;
  readonly #home: string;
  readonly #folder: string;
  readonly #keep: number;
  readonly #maxBlocks: number;
  #sweeping: Promise<void> | undefined;

  /** `keep` is in milliseconds. */
  constructor(home: string, keep: number, maxBytes = MAX_TOTAL_LOG_BYTES) {
    this.#home = home;
    this.#folder = logFolderOf(home);
    this.#keep = keep;
    this.period = Math.min(DAY, Math.max(SECOND, keep / 10));
    this.#maxBlocks = maxBytes / BLOCK;
  }

  /** Counts the log of an attempt that has ended. */
  logged(bytes: number): void {
    this.sweepIfDue();
    if (this.#addToTally(blocksOf(bytes)) >= this.#maxBlocks * HEADROOM) this.#startSweep();
  }

  /** Costs two stats at most, unless this is the period's first look. */
  sweepIfDue(): void {
    const exists = (path: string): boolean => !!unlessDiskFails(() => statSync(path, { throwIfNoEntry: false }));
    if (exists(this.#folder) && !exists(this.#tallyPath)) this.#startSweep();
  }

  /** Resolves when no sweep is under way. */
  async idle(): Promise<void> {
    while (this.#sweeping) await this.#sweeping;
  }

  get #tallyPath(): string {
    return join(this.#folder, `${TALLY_PREFIX}${Math.floor(Date.now() / this.period)}`);
  }

  /** Returns the new count. */
  #addToTally(blocks: number): number {
    const flags = constants.O_WRONLY | constants.O_APPEND | constants.O_CREAT | constants.O_NOFOLLOW;
    const append = (tally: number): number => {
      grant(tally, logAccess(this.#home));
      writeSync(tally, ".".repeat(blocks));
      return fstatSync(tally).size;
    };
    return unlessDiskFails(() => using(openSync(this.#tallyPath, flags, 0o600), append)) ?? 0;
  }

  #startSweep(): void {
    // What a failed sweep leaves, the next one deletes.
    this.#sweeping ??= this.#sweep()
      .catch(() => {})
      .then(() => {
        this.#sweeping = undefined;
      });
  }

  async #sweep(): Promise<void> {
    const entries = await promises.readdir(this.#folder, { withFileTypes: true });
    for (const { name } of entries)
      if (name.startsWith(TALLY_PREFIX)) await promises.rm(join(this.#folder, name), { force: true });
    this.#addToTally(0);

    const files: LogFile[] = [];
    for (const entry of entries) {
      if (entry.isDirectory() && SUBFOLDER_NAME.test(entry.name))
        files.push(...(await filesIn(join(this.#folder, entry.name))));
    }
    const attempts = Array.from(groupBy(files, ({ attempt }) => attempt).values(), (segments) => ({
      segments,
      writtenAt: Math.max(...segments.map(({ writtenAt }) => writtenAt)),
    }));
    let room = this.#maxBlocks * (1 - HEADROOM);
    for (const { segments, writtenAt } of attempts.sort((one, other) => other.writtenAt - one.writtenAt)) {
      for (const { blocks } of segments) room -= blocks;
      if (room >= 0 && writtenAt > Date.now() - this.#keep) continue;
      for (const { path } of segments) await promises.rm(path, { force: true });
    }
  }
}

async function filesIn(subfolder: string): Promise<LogFile[]> {
  const found = (await promises.readdir(subfolder)).map(async (name): Promise<LogFile[]> => {
    const [, job, startedAt] = SEGMENT_NAME.exec(name) ?? [];
    const path = join(subfolder, name);
    // A running job, or another run's sweep, may have deleted the file by now.
    const stats = job === undefined ? undefined : await promises.lstat(path).catch(() => undefined);
    return stats
      ? [{ path, attempt: `${job}.${startedAt}`, blocks: blocksOf(stats.size), writtenAt: stats.mtimeMs }]
      : [];
  });
  return (await Promise.all(found)).flat();
}

function blocksOf(bytes: number): number {
  return Math.max(1, Math.ceil(bytes / BLOCK));
}
