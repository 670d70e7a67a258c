// The attachments of many new jobs. Each is known by its digest and by how to read it again, so their contents are
// never all in memory, and nothing is written before every job has been checked.
import { readFileSync } from "node:fs";
import type { AttachmentSources } from "../../codec/attachments.js";
import { InputError, whyUnreadable } from "../../util/errors.js";
import { sha256 } from "../../util/hash.js";

export interface PooledAttachment {
  readonly sha256: string;
  readonly size: number;
}

export class AttachmentPool {
  readonly sources: AttachmentSources = new Map();
  readonly #files = new Map<string, PooledAttachment>();

  /** `readAgain` must not hold on to `bytes`, unless there is no other way to get them. */
  add(bytes: Buffer, name: string, readAgain: () => Buffer): PooledAttachment {
    const pooled = { sha256: sha256(bytes), size: bytes.length };
    const read = (): Buffer => {
      const again = readAgain();
      if (sha256(again) === pooled.sha256) return again;
      throw new InputError(`${name} changed while it was being queued`, "Nothing was queued. Try again.");
    };
    if (!this.sources.has(pooled.sha256)) this.sources.set(pooled.sha256, { size: pooled.size, read });
    return pooled;
  }

  addFile(path: string): PooledAttachment {
    const read = (): Buffer => {
      try {
        return readFileSync(path);
      } catch (error) {
        throw new InputError(`cannot read ${path}: ${whyUnreadable(error)}`, "Nothing was queued.");
      }
    };
    const pooled = this.#files.get(path) ?? this.add(read(), path, read);
    this.#files.set(path, pooled);
    return pooled;
  }
}
