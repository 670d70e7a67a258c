// The contents of attachments, in a folder beside jobs.json: one file for each, named by its SHA-256.
//
// - A new file is written and synced in a staging folder of its writer's own, without the lock.
// - It is renamed into place under the lock, in the step that adds its jobs and before they are committed.
// - Files are deleted only under the lock, and only those that no committed job refers to.
//
// So a crash can leave a file with no job, which the next sweep deletes, but never a job with no file.
import {
  constants,
  fstatSync,
  fsyncSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  renameSync,
  rmSync,
} from "node:fs";
import { dirname, join } from "node:path";
import type { AttachmentSource } from "../../../codec/attachments.js";
import { MAX_JOB_BYTES } from "../../../model/limits.js";
import { DAY } from "../../../util/duration.js";
import { whyUnreadable } from "../../../util/errors.js";
import { using } from "../../../util/files.js";
import { sha256 } from "../../../util/hash.js";
import { accessOf, grant, provideFolder } from "../access.js";
import { readAt, syncFolder, unlessDiskFails, writeAt } from "../disk.js";
import { liveness, newOwner } from "../owner.js";

const DIGEST = /^[0-9a-f]{64}$/;
const STAGING = "staging.";

export interface Staged {
  /** Makes these files part of the queue. The caller holds the lock. */
  place(digests: Iterable<string>): void;
  /** Deletes whatever was not placed. */
  discard(): void;
}

export class AttachmentFolder {
  readonly #queue: string;
  readonly #path: string;

  constructor(queue: string) {
    this.#queue = queue;
    this.#path = `${queue}.attachments`;
  }

  /** Even a file that the queue has is written, since its last job may finish before the new ones are added. */
  stage(sources: ReadonlyMap<string, AttachmentSource>): Staged {
    const staging = join(this.#path, STAGING + newOwner());
    const discard = (): void => unlessDiskFails(() => rmSync(staging, { recursive: true, force: true }));
    try {
      mkdirSync(dirname(this.#queue), { recursive: true, mode: 0o700 });
      const access = accessOf(this.#queue);
      for (const folder of [this.#path, staging]) provideFolder(folder, access);
      syncFolder(dirname(this.#queue));
      for (const [digest, source] of sources) {
        using(openSync(join(staging, digest), "wx", 0o600), (file) => {
          grant(file, access);
          writeAt(file, 0, source.read());
          fsyncSync(file);
        });
      }
    } catch (error) {
      discard();
      throw error;
    }
    const placed = new Set<string>();
    const place = (digests: Iterable<string>): void => {
      for (const digest of new Set(digests)) {
        if (!sources.has(digest)) continue;
        // A step that is run again let go of the lock in between, and fails here if a sweep has taken its file.
        if (placed.has(digest)) lstatSync(join(this.#path, digest));
        else renameSync(join(staging, digest), join(this.#path, digest));
        placed.add(digest);
      }
      syncFolder(this.#path);
    };
    return { place, discard };
  }

  /** The content, or why there is none. Only bytes with this very digest are ever given. */
  read(digest: string): Buffer | { readonly fault: string } {
    const path = join(this.#path, digest);
    const unusable = (why: string): { fault: string } => ({ fault: `cannot read its attachment ${path}: ${why}` });
    try {
      const bytes = using(openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK), (file) =>
        readAt(file, 0, Math.min(fstatSync(file).size, MAX_JOB_BYTES)),
      );
      return sha256(bytes) === digest ? bytes : unusable("its content has changed");
    } catch (error) {
      return unusable(whyUnreadable(error));
    }
  }

  /** The stored files and the staging folders. */
  names(): string[] {
    return unlessDiskFails(() => readdirSync(this.#path)) ?? [];
  }

  /** Deletes what dead writers staged, and every file that is not among `used`. The caller holds the lock. */
  sweep(used: Iterable<string>): void {
    const names = this.names();
    const unused = new Set(names.filter((name) => DIGEST.test(name)));
    for (const digest of used) {
      unused.delete(digest);
      if (unused.size === 0) break;
    }
    for (const name of [...unused, ...names.filter((name) => this.#isAbandoned(name))])
      unlessDiskFails(() => rmSync(join(this.#path, name), { recursive: true }));
  }

  #isAbandoned(name: string): boolean {
    if (!name.startsWith(STAGING)) return false;
    const writer = liveness(name.slice(STAGING.length));
    if (writer !== "unknown") return writer === "dead";
    const changedAt = unlessDiskFails(() => lstatSync(join(this.#path, name)).mtimeMs) ?? Date.now();
    return Math.abs(Date.now() - changedAt) > DAY;
  }
}
