// A backup is a second home. It is written to a work folder beside the destination, and is renamed to the destination
// only once it is complete and paused.
import { randomUUID } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  unlinkSync,
} from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { backupMarkOf, isBackup } from "../../config/backup.js";
import { EVERY_SETTING, faultOf } from "../../config/faults.js";
import { homeOf } from "../../config/settings.js";
import { completeDriver } from "../../drivers/complete.js";
import { accessOf } from "../../drivers/file/access.js";
import { asStorageError, replaceFile, syncFolder, unlessMissing } from "../../drivers/file/disk.js";
import { FileDriver } from "../../drivers/file/driver.js";
import { liveness, newOwner } from "../../drivers/file/owner.js";
import { readConditions } from "../../jobs/conditions/conditions.js";
import { type PauseResult, pause, resume } from "../../jobs/conditions/pause.js";
import type { Connection } from "../../jobs/connection/connection.js";
import type { Scope } from "../../jobs/connection/scope.js";
import { JOB_STATES } from "../../model/job.js";
import { EVERY_QUEUE } from "../../state/keys.js";
import { UsageError, unlessThrows } from "../../util/errors.js";
import { isWithin } from "../../util/files.js";
import { isoTime } from "../../util/time.js";
import { HomeCopy } from "./home-copy.js";
import { homeIdOf, inheritHomeId, recordHomeId } from "./home-id.js";
import { Stores } from "./stores.js";

export interface BackupResult {
  /** The backup's folder. */
  readonly home: string;
  /** The jobs in its queue files. */
  readonly jobs: number;
  /** A sentence for each thing that it does not hold, such as the jobs on a server. */
  readonly leftOut: readonly string[];
  /** The new name of an earlier backup that was not deleted, because it may be of another home. */
  readonly setAside?: string;
}

/** The content of a backup's mark. */
interface Mark {
  readonly madeAt: string;
  /** The home that it is a backup of. Absent if that home had no id, as on a read-only disk. */
  readonly homeId?: string;
  /** The queue files that the backup paused, and that `resumeBackup` resumes. Their paths are relative. */
  readonly paused: readonly string[];
}

const PARTIAL = ".partial.";

export async function backUp(connection: Connection, dir: string): Promise<BackupResult> {
  if (typeof dir !== "string" || dir === "") throw new UsageError("a backup needs the path of a folder");
  const { settings } = connection;
  // A settings file that cannot be read may name queues anywhere, and the backup would miss them.
  const fault = faultOf(settings, EVERY_SETTING);
  if (fault) throw fault;
  if (!existsSync(settings.home))
    throw new UsageError(`there is no home at ${settings.home}`, "Nothing was changed. Check --home and JOBQ_HOME.");
  const home = realpathSync.native(settings.home);
  const named = homeOf({ home: dir });
  try {
    const destination = realPathOf(named);
    checkDestination(home, destination);
    const work = destination + PARTIAL + newOwner();
    mkdirSync(work, { recursive: true, mode: 0o700 });
    try {
      const leftOver = abandonedBeside(destination).map((abandoned) => clearUp(abandoned, destination));
      // Check again, because clearing up after a killed backup may have put the previous backup back.
      checkDestination(home, destination);
      if (!isBackup(home)) recordHomeId(home, homeIdOf(home) ?? randomUUID());
      const result = await write(connection, home, join(work, "new"));
      checkDestination(home, destination);
      unlessMissing(() => renameSync(destination, join(work, "old")));
      renameSync(join(work, "new"), destination);
      syncFolder(dirname(destination));
      const setAside = clearUp(work, destination) ?? leftOver.find(Boolean);
      return { home: named, ...result, ...(setAside && { setAside }) };
    } finally {
      clearUp(work, destination);
    }
  } catch (error) {
    throw asStorageError(error, named);
  }
}

/** Makes a backup a home like any other. A pause on a server belongs to the live queue, so it is not lifted. */
export async function resumeBackup(connection: Connection): Promise<PauseResult> {
  const { home } = connection.settings;
  const own = connection.capabilities.file === undefined ? undefined : await connection.scope();
  const { paused } = readMark(home);
  inheritHomeId(realpathSync.native(home));
  // Delete the mark before resuming any queue, so that the next backup can never replace a home that has begun to work.
  unlinkSync(backupMarkOf(home));
  syncFolder(home);
  const result = own && (await resume(own));
  for (const file of paused)
    await withQueueFile(connection, join(home, file), ({ driver }) => resume({ driver, queues: [EVERY_QUEUE] }));
  if (result) return result;
  // The backup is resumed, even if its server cannot be reached yet.
  const onServer = await connection
    .scope()
    .then(readConditions)
    .catch(() => undefined);
  return { queues: [EVERY_QUEUE], pauses: onServer?.pauses ?? [] };
}

async function write(connection: Connection, home: string, folder: string): Promise<Omit<BackupResult, "home">> {
  // Take in any edit of jobs.json now. The copy could do that too, but lacks the tasks that say whom a removed mail was
  // for.
  if (connection.capabilities.file !== undefined) await (await connection.driver()).readNotes();
  const copy = new HomeCopy(home, folder);
  copy.skipped.add(join(folder, "runs"));
  const stores = new Stores(connection, home, folder, copy);
  await copy.run();
  await stores.finish();
  copy.sync();

  const paused = new Set(isBackup(home) ? readMark(home).paused : []);
  let jobs = 0;
  for (const file of copy.queues.keys()) {
    await withQueueFile(connection, file, async (scope) => {
      const { pauses } = await readConditions(scope);
      if (!pauses.some(({ queue }) => queue === EVERY_QUEUE)) paused.add(relative(folder, file));
      await pause(scope);
      for (const count of await scope.driver.count(undefined)) for (const state of JOB_STATES) jobs += count[state];
    });
    rmSync(`${file}.replaced`, { recursive: true, force: true });
  }
  const mark: Mark = { madeAt: isoTime(Date.now()), homeId: ownerOf(home), paused: [...paused] };
  replaceFile(backupMarkOf(folder), accessOf(backupMarkOf(folder)), [`${JSON.stringify(mark, null, 2)}\n`]);
  return { jobs, leftOut: [...copy.leftOut] };
}

async function withQueueFile(
  { config }: Connection,
  path: string,
  use: (scope: Scope) => Promise<unknown>,
): Promise<void> {
  const driver = completeDriver(new FileDriver(path, config));
  await use({ driver, queues: undefined }).finally(() => driver.close());
}

function readMark(home: string): Mark {
  return JSON.parse(readFileSync(backupMarkOf(home), "utf8"));
}

/** The id of a home, or for a backup, the id of the home that it was made from. */
function ownerOf(folder: string): string | undefined {
  return isBackup(folder) ? unlessThrows(() => readMark(folder).homeId) : homeIdOf(folder);
}

/** The path with every link followed, as far as the path exists. */
function realPathOf(path: string): string {
  return unlessMissing(() => realpathSync.native(path)) ?? join(realPathOf(dirname(path)), basename(path));
}

function checkDestination(home: string, destination: string): void {
  const advice = "Nothing was changed. Name a new folder outside the home.";
  if (isWithin(home, destination) || isWithin(destination, home))
    throw new UsageError(`${destination} is in the home, or holds it`, advice);
  if (existsSync(destination) && !isBackup(destination))
    throw new UsageError(`${destination} exists, and is not a backup, or is one that has been resumed`, advice);
  const owner = ownerOf(destination);
  if (owner !== undefined && owner !== ownerOf(home))
    throw new UsageError(
      `${destination} is a backup of another home, or of one that was deleted from ${home}`,
      "Nothing was changed. If that home was lost, restore it from this backup, as docs/backup.md shows. " +
        "Otherwise name a new folder, or move the backup away.",
    );
}

/** The folders in which backups were being made when they were killed. */
function abandonedBeside(destination: string): string[] {
  const start = basename(destination) + PARTIAL;
  return readdirSync(dirname(destination))
    .filter((name) => name.startsWith(start) && liveness(name.slice(start.length)) === "dead")
    .map((name) => join(dirname(destination), name));
}

/**
 * Deletes a work folder. The earlier backup in it is put back if no new one came, and is deleted only if the new one is
 * known to be of the same home. Otherwise it gets a name of its own, which is returned.
 */
function clearUp(work: string, destination: string): string | undefined {
  const old = join(work, "old");
  if (!existsSync(destination)) unlessMissing(() => renameSync(old, destination));
  const owner = ownerOf(old);
  const isSuperseded = owner !== undefined && owner === ownerOf(destination);
  const aside = isBackup(old) && !isSuperseded ? freeNameBeside(destination) : undefined;
  if (aside !== undefined) {
    renameSync(old, aside);
    syncFolder(dirname(destination));
  }
  rmSync(work, { recursive: true, force: true });
  return aside;
}

function freeNameBeside(destination: string): string {
  let name = `${destination}.old`;
  for (let number = 2; existsSync(name); number++) name = `${destination}.old-${number}`;
  return name;
}
