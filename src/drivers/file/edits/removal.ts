// These types are not in removals.ts, because the public types use them and must not depend on Node's types.

/** The jobs that one edit removed, and that have not come back. */
export interface Removal {
  /** When jobq found the edit. */
  readonly at: number;
  readonly jobs: number;
  /** How many of them are in its file. */
  readonly kept: number;
  /** How many of those `add --batch` would skip, because other jobs have their keys. */
  readonly keyTaken?: number;
  /** Only a reader without the lock has seen the edit, so there is no file yet. */
  readonly isUnrecorded?: boolean;
}

export interface ReportedRemoval extends Removal {
  readonly file?: string;
}
