// A schedule that names no connection is served by whichever queue the home runs. If the home runs several, each of
// them plans it, and a note in the home names the one, its keeper, that adds the jobs.

import { join, resolve } from "node:path";
import { upgradeKeeper } from "../codec/old-data/notes.js";
import { connectionConfig } from "../config/connection.js";
import { FileDriver } from "../drivers/file/driver.js";
import { CLOCK_TOLERANCE } from "../model/clock.js";
import type { ConnectionConfig } from "../model/driver.js";
import type { Note, NoteKind } from "../model/note.js";
import { Notes } from "../state/notes.js";
import { SECOND } from "../util/duration.js";
import { isJobqError } from "../util/errors.js";
import { namedConnection, type Setup } from "./definition.js";

/** The keeper's cron line has this long to take an occurrence, before another queue takes the schedule over. */
const HEAD_START_MS = 90 * SECOND;

interface KeeperNote {
  /** The queue that has the schedule, as `labelOf` gives it. */
  readonly keeper: string;
  /** When the latest occurrence was taken. */
  readonly takenAt?: number;
}

/** The store holds no other kind, so a note's name is just that of its schedule. */
const KEEPER: NoteKind<KeeperNote> = { prefix: "" };

/** Who adds an occurrence. With `takenAt`, another queue has added every occurrence up to that time. */
type OccurrenceOwner = "ours" | "wait" | { readonly takenAt: number };

/** For a schedule that is new or changed. The default queue keeps it, or else the first queue that sees it. */
export async function offerToKeep(setup: Setup, name: string): Promise<void> {
  await withNote(setup, name, (note) =>
    note.update((old) => (old && !isDefaultQueue(setup) ? old : { ...old, keeper: labelOf(setup) })),
  );
}

export async function takeOccurrence(setup: Setup, name: string, dueAt: number): Promise<OccurrenceOwner> {
  const self = labelOf(setup);
  const claim = await withNote(setup, name, async (note): Promise<OccurrenceOwner> => {
    for (;;) {
      const { keeper = self, takenAt = 0 } = note.value ?? {};
      const now = Date.now();
      if (keeper !== self && takenAt >= dueAt && takenAt <= now + CLOCK_TOLERANCE) return { takenAt };
      if (keeper !== self && now < dueAt + HEAD_START_MS && !isDefaultQueue(setup)) return "wait";
      if (await note.swap({ keeper: self, takenAt: now })) return "ours";
    }
  });
  return claim ?? "ours";
}

/** The connection or the queue file that serves the schedule, unless that is this one. */
export async function otherKeeper(setup: Setup, name: string): Promise<string | undefined> {
  const keeper = await withNote(setup, name, async (note) => note.value?.keeper);
  return keeper === labelOf(setup) ? undefined : keeper;
}

/** Undefined where no note decides: the schedule names its connection, or the default queue cannot write to the home. */
async function withNote<Result>(
  setup: Setup,
  name: string,
  use: (note: Note<KeeperNote>) => Promise<Result>,
): Promise<Result | undefined> {
  const { settings, config } = setup;
  if (namedConnection(settings, name) !== undefined) return undefined;
  const store = new FileDriver(join(settings.home, "schedule-keepers.json"), config);
  try {
    const upgrade = upgradeKeeper<KeeperNote>(placeOf(config), labelOf(setup));
    return await use((await Notes.read(store)).of({ ...KEEPER, upgrade }).one(name));
  } catch (error) {
    if (isJobqError(error, "STORAGE") && isDefaultQueue(setup)) return undefined;
    throw error;
  } finally {
    await store.close();
  }
}

function isDefaultQueue({ settings, config }: Setup): boolean {
  const { connection, file } = settings.usual;
  return placeOf(config) === placeOf(connectionConfig({ ...settings, file }, connection));
}

/** The queue file that the home's own settings name is just "file", which stays true in a copy of the home. */
function labelOf({ settings, config }: Setup): string {
  if (config.name !== "file") return config.name;
  const { JOBQ_FILE } = settings.saved;
  const own = connectionConfig({ ...settings, file: JOBQ_FILE && resolve(settings.home, JOBQ_FILE) }, "file");
  return config.path === own.path ? config.name : placeOf(config);
}

function placeOf({ name, path }: ConnectionConfig): string {
  return name === "file" ? String(path) : name;
}
