// A backup is a second home. It is made beside its place, and renamed into that only once it is whole and paused.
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
import { accessOf } from "../../drivers/file/access.js";
import { asStorageError, replaceFile, syncFolder, unlessMissing } from "../../drivers/file/disk.js";
import { FileDriver } from "../../drivers/file/driver.js";
import { liveness, newOwner } from "../../drivers/file/owner.js";
import { JOB_STATES } from "../../model/job.js";
import { UsageError } from "../../util/errors.js";
import { isWithin } from "../../util/files.js";
import { isoTime } from "../../util/time.js";
import { EVERY_QUEUE } from "../../worker/notes.js";
import { type PauseResult, pause, readConditions, resume, type Scope } from "../status/conditions.js";
import type { Connection } from "../wiring/connection.js";
import { HomeCopy } from "./home-copy.js";
import { Stores } from "./stores.js";

export interface BackupResult {
  /** The backup's folder. */
  readonly home: string;
  /** The jobs in its queue files. */
  readonly jobs: number;
  /** A sentence for each thing that it does not hold, such as the jobs on a server. */
  readonly leftOut: readonly string[];
}

/** The content of a backup's mark. */
interface Mark {
  readonly madeAt: string;
  /** The queue files that the backup paused, and that `resumeBackup` resumes. Their paths are relative. */
  readonly paused: readonly string[];
}

const PARTIAL = ".partial.";

export async function backUp(connection: Connection, dir: string): Promise<BackupResult> {
  if (typeof dir !== "string" || dir === "") throw new UsageError("a backup needs the path of a folder");
  const { settings } = connection;
  // Such a file may name queues anywhere.
  const fault = faultOf(settings, EVERY_SETTING);
  if (fault) throw fault;
  if (!existsSync(settings.home))
    throw new UsageError(`there is no home at ${settings.home}`, "Nothing was changed. Check --home and JOBQ_HOME.");
  const home = realpathSync.native(settings.home);
  const named = homeOf({ home: dir });
  try {
    const place = realPlaceOf(named);
    checkPlace(home, place);
    const work = place + PARTIAL + newOwner();
    mkdirSync(work, { recursive: true, mode: 0o700 });
    try {
      for (const abandoned of abandonedBeside(place)) clearUp(abandoned, place);
      const result = await write(connection, home, join(work, "new"));
      checkPlace(home, place);
      unlessMissing(() => renameSync(place, join(work, "old")));
      renameSync(join(work, "new"), place);
      syncFolder(dirname(place));
      return { home: named, ...result };
    } finally {
      clearUp(work, place);
    }
  } catch (error) {
    throw asStorageError(error, named);
  }
}

/** Makes a backup a home like any other. A pause on a server is the live queue's, and stands. */
export async function resumeBackup(connection: Connection): Promise<PauseResult> {
  const { home } = connection.settings;
  const own = connection.capabilities.file === undefined ? undefined : await connection.scope();
  const { paused } = readMark(home);
  // First, so that the next backup can never replace a home that has begun to work.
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
  const mark: Mark = { madeAt: isoTime(Date.now()), paused: [...paused] };
  replaceFile(backupMarkOf(folder), accessOf(backupMarkOf(folder)), [`${JSON.stringify(mark, null, 2)}\n`]);
  return { jobs, leftOut: [...copy.leftOut] };
}

async function withQueueFile(
  { config }: Connection,
  path: string,
  use: (scope: Scope) => Promise<unknown>,
): Promise<void> {
  const driver = new FileDriver(path, config);
  await use({ driver, queues: undefined }).finally(() => driver.close());
}

function readMark(home: string): Mark {
  return JSON.parse(readFileSync(backupMarkOf(home), "utf8"));
}

/** With every link followed, as far as the path exists. */
function realPlaceOf(path: string): string {
  return unlessMissing(() => realpathSync.native(path)) ?? join(realPlaceOf(dirname(path)), basename(path));
}

function checkPlace(home: string, place: string): void {
  const advice = "Nothing was changed. Name a new folder outside the home.";
  if (isWithin(home, place) || isWithin(place, home))
    throw new UsageError(`${place} is in the home, or holds it`, advice);
  if (existsSync(place) && !isBackup(place))
    throw new UsageError(`${place} exists, and is not a backup, or is one that has been resumed`, advice);
}

/** The folders in which backups were being made when they were killed. */
function abandonedBeside(place: string): string[] {
  const start = basename(place) + PARTIAL;
  return readdirSync(dirname(place))
    .filter((name) => name.startsWith(start) && liveness(name.slice(start.length)) === "dead")
    .map((name) => join(dirname(place), name));
}

/** An earlier backup that was moved aside for one that never came is put back. */
function clearUp(work: string, place: string): void {
  if (!existsSync(place)) unlessMissing(() => renameSync(join(work, "old"), place));
  rmSync(work, { recursive: true, force: true });
}
