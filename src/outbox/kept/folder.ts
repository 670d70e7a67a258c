// The sent messages that `keepMail` keeps in the home. Each is a JSON file, named by a digest of its job. The body of
// a large MIME part is a file in parts/, named by its own digest, so the mails that share an attachment share its file.
//
// Keeping a mail renews the time of its parts, so one rule ends both: a file goes once it is older than `keepMail`.
// As with logs, nothing is synced, and no fault of the disk fails a job.
// What is kept is the bytes that were sent, because settings, aliases and templates change, so rendering it again could
// show another mail.
import {
  existsSync,
  openSync,
  promises,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  utimesSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { grant, provideFolder } from "../../drivers/file/access.js";
import { unlessDiskFails, unlessMissing, withStorageErrors, writeAt } from "../../drivers/file/disk.js";
import { hasRoomForLogs, logAccess } from "../../jobs/logs/writer.js";
import type { SentMessage } from "../../mail/index.js";
import { isNotice, type JobRecord } from "../../model/job.js";
import { DAY } from "../../util/duration.js";
import { unlessThrows } from "../../util/errors.js";
import { using } from "../../util/files.js";
import { sha256 } from "../../util/hash.js";

/** Ids can be reused, as by a batch that numbers its jobs from 1. */
type JobIdentity = Pick<JobRecord, "id" | "createdAt">;

export interface KeptFile extends Omit<SentMessage, "eml"> {
  readonly format: 1;
  /** The message, as byte text and the digests of parts. */
  readonly pieces: readonly (string | { readonly sha256: string })[];
}

const PARTS = "parts";
const SWEPT = "swept";
const SMALLEST_PART_BYTES = 4096;
const BLANK_LINE = "\r\n\r\n";
const DIGEST = /^[0-9a-f]{64}$/;

export class KeptMail {
  readonly folder: string;
  /** How often expired mail is looked for, in milliseconds. */
  readonly sweepPeriod: number;
  readonly #home: string;
  readonly #keep: number;

  /** `keep` is in milliseconds. */
  constructor(home: string, keep: number) {
    this.folder = join(home, "kept-mail");
    this.#home = home;
    this.#keep = keep;
    this.sweepPeriod = Math.min(DAY, keep / 10);
  }

  /** A notice is not kept: it lists other people's addresses, where `forget` could not take them out. */
  keep(job: JobRecord, message: SentMessage): void {
    if (isNotice(job)) return;
    unlessDiskFails(() => hasRoomForLogs(this.#home) && this.write(this.#pathOf(job), message, Date.now()));
  }

  find(job: JobIdentity): SentMessage | undefined {
    return withStorageErrors(this.folder, () => {
      const path = this.#pathOf(job);
      const keptAt = statSync(path, { throwIfNoEntry: false })?.mtimeMs;
      const file = keptAt !== undefined && keptAt > Date.now() - this.#keep ? readKeptFile(path) : undefined;
      return file && this.messageOf(file);
    });
  }

  /** Undefined if a part is missing or damaged. */
  messageOf({ recipients, bounceTo, pieces }: KeptFile): SentMessage | undefined {
    const contents = pieces.map((piece) => {
      if (typeof piece === "string") return Buffer.from(piece, "latin1");
      const bytes = DIGEST.test(piece.sha256)
        ? unlessMissing(() => readFileSync(this.partPath(piece.sha256)))
        : undefined;
      return bytes && sha256(bytes) === piece.sha256 ? bytes : undefined;
    });
    return contents.includes(undefined)
      ? undefined
      : { recipients, bounceTo, eml: Buffer.concat(contents as Buffer[]) };
  }

  write(path: string, { eml, ...envelope }: SentMessage, keptAt: number): void {
    const pieces = splitAtBodies(Buffer.from(eml)).map((bytes, index) => {
      if (index % 2 === 0) return bytes.toString("latin1");
      const digest = sha256(bytes);
      const part = this.partPath(digest);
      if (statSync(part, { throwIfNoEntry: false })?.size === bytes.length) touch(part, Date.now());
      else this.#place(part, bytes, Date.now());
      return { sha256: digest };
    });
    this.#place(path, Buffer.from(JSON.stringify({ format: 1, ...envelope, pieces } satisfies KeptFile)), keptAt);
  }

  /** The path of every kept message. */
  *paths(): Generator<string> {
    for (const subfolder of this.#subfolders().filter((name) => name !== PARTS))
      for (const name of readdirSync(join(this.folder, subfolder))) yield join(this.folder, subfolder, name);
  }

  partPath(digest: string): string {
    return join(this.folder, PARTS, digest);
  }

  /** Deletes what is too old. It looks at every file, so it does so daily, unless mail is kept very briefly. */
  async sweepIfDue(): Promise<void> {
    if (!existsSync(this.folder)) return;
    const marker = join(this.folder, SWEPT);
    const sweptAt = statSync(marker, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (Math.abs(Date.now() - sweptAt) < this.sweepPeriod) return;
    this.#place(marker, Buffer.alloc(0), Date.now());
    for (const subfolder of this.#subfolders()) {
      for (const name of await promises.readdir(join(this.folder, subfolder))) {
        const path = join(this.folder, subfolder, name);
        const stats = await promises.lstat(path).catch(() => undefined);
        if (stats && stats.mtimeMs <= Date.now() - this.#keep) rmSync(path, { force: true });
      }
    }
  }

  #subfolders(): string[] {
    const entries = unlessMissing(() => readdirSync(this.folder, { withFileTypes: true })) ?? [];
    return entries.flatMap((entry) => (entry.isDirectory() ? entry.name : []));
  }

  #pathOf({ id, createdAt }: JobIdentity): string {
    const digest = sha256(JSON.stringify([id, createdAt])).slice(0, 32);
    return join(this.folder, digest.slice(0, 2), `${digest}.json`);
  }

  /** Writes by a rename, so that neither a reader nor a backup sees half a file. */
  #place(path: string, bytes: Buffer, time: number): void {
    const access = logAccess(this.#home);
    for (const folder of new Set([this.folder, dirname(path)])) provideFolder(folder, access);
    const temporary = `${path}.${process.pid}.tmp`;
    try {
      using(openSync(temporary, "wx", access.mode), (file) => {
        grant(file, access);
        writeAt(file, 0, bytes);
      });
      touch(temporary, time);
      renameSync(temporary, path);
    } catch (error) {
      rmSync(temporary, { force: true });
      throw error;
    }
  }
}

/** Undefined for a file that is gone, or that a crash left incomplete. */
export function readKeptFile(path: string): KeptFile | undefined {
  const text = unlessMissing(() => readFileSync(path, "utf8"));
  const file = unlessThrows<KeptFile>(() => JSON.parse(text ?? ""));
  return file?.format === 1 ? file : undefined;
}

/** The message in pieces, of which every second one is the body of a large part. */
function splitAtBodies(eml: Buffer): Buffer[] {
  const pieces: Buffer[] = [];
  let from = 0;
  for (let blank = eml.indexOf(BLANK_LINE); blank !== -1; ) {
    const start = blank + BLANK_LINE.length;
    const boundary = eml.indexOf("\r\n--", blank + 2);
    const end = boundary === -1 ? eml.length : boundary;
    if (end - start >= SMALLEST_PART_BYTES) {
      pieces.push(eml.subarray(from, start), eml.subarray(start, end));
      from = end;
    }
    blank = eml.indexOf(BLANK_LINE, end + 2);
  }
  return [...pieces, eml.subarray(from)];
}

function touch(path: string, time: number): void {
  utimesSync(path, new Date(time), new Date(time));
}
