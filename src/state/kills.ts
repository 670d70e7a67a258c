import { upgradeJob } from "../codec/old-data/jobs.js";
import type { JobRecord } from "../model/job.js";
import type { NoteKind, NoteStore, NotesOfKind } from "../model/note.js";
import { noteKey } from "./keys.js";
import { Notes } from "./notes.js";

interface KillRequest {
  /** Includes the time, so no two requests have the same reason. */
  reason: string;
  /** A job that was added after this time is another job with the same id. */
  at: number;
}

const KILL: NoteKind<KillRequest> = { prefix: "kill:", isShared: true };

/**
 * The requests of `jobq kill`. Unlike a signal, a stored request reaches a worker on any host, outlasts a worker that
 * has died, and cannot hit another process that has been given the same pid.
 */
export class Kills {
  readonly #notes: NotesOfKind<KillRequest>;

  constructor(notes: Notes) {
    this.#notes = notes.of(KILL);
  }

  static async read(store: NoteStore): Promise<Kills> {
    return new Kills(await Notes.read(store));
  }

  /** Why the job must be killed or not started, if it must. A request that has failed the job once is spent. */
  reasonFor(job: JobRecord): string | undefined {
    const request = this.#notes.get(noteKey(job.id));
    if (request === undefined || job.createdAt > request.at) return undefined;
    // A custom driver's claim comes as it was stored, so its errors may be old ones that lack `killRequest`.
    const isSpent = upgradeJob(job).errors?.some(({ killRequest }) => killRequest === request.reason);
    return isSpent ? undefined : request.reason;
  }

  request(id: string, request: KillRequest): Promise<void> {
    return this.#notes.update(noteKey(id), () => request);
  }

  /** Deletes the request with this reason. A later request for the same job stands. */
  forget(id: string, reason: string): Promise<void> {
    return this.#notes.update(noteKey(id), (request) => (request?.reason === reason ? undefined : request));
  }

  async forgetBefore(cutoff: number): Promise<void> {
    for (const [key, { at }] of this.#notes.all())
      if (at < cutoff) await this.#notes.update(key, (request) => (request?.at === at ? undefined : request));
  }
}
