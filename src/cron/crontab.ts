// The user's crontab, through the `crontab` program. Lines are bytes, so the user's own go back exactly as they came.
import { type SpawnSyncReturns, spawnSync } from "node:child_process";
import type { ChosenQueue } from "../config/chosen-queue.js";
import { MINUTE } from "../util/duration.js";
import { StorageError, systemCode, UnavailableError } from "../util/errors.js";
import { isLineOf, isWatchLine } from "./line.js";
import { WatchLock } from "./watch-lock.js";

/** How Vixie cron's descendants, and BusyBox, say that the user has no crontab. */
const NO_CRONTAB = /no crontab for |can't open '[^'/]+': No such file/;

/** Throws unless the crontab was read whole or does not exist: a failed read, taken as empty, would erase it. */
export function readCrontab(): Buffer[] {
  const result = crontab("-l");
  if (result.status === 1 && result.stdout.length === 0 && NO_CRONTAB.test(result.stderr.toString())) return [];
  if (result.status !== 0 || result.error) throw failure("read", result);
  const lines = result.stdout.toString("latin1").split("\n");
  if (lines.at(-1) === "") lines.pop();
  return lines.map((line) => Buffer.from(line, "latin1"));
}

function writeCrontab(lines: readonly Buffer[]): void {
  const result = crontab("-", Buffer.concat(lines.flatMap((line) => [line, Buffer.from("\n")])));
  if (result.status !== 0) throw failure("write", result);
}

function crontab(argument: string, input?: Buffer): SpawnSyncReturns<Buffer> {
  const result = spawnSync("crontab", [argument], { input, env: { ...process.env, LC_ALL: "C" }, timeout: MINUTE });
  if (systemCode(result.error) !== "ENOENT") return result;
  throw new UnavailableError(
    "there is no crontab program on the PATH",
    "Install cron, or keep jobq run --watch going as a service.",
  );
}

function failure(verb: string, { stderr, error, status, signal }: SpawnSyncReturns<Buffer>): StorageError {
  const why = error?.message ?? (stderr.toString().trim() || `crontab ended with ${signal ?? `code ${status}`}`);
  return new StorageError(
    `cannot ${verb} the crontab: ${why.replace(/\s*\n\s*/g, "; ")}`,
    "It was not changed. Check that this user may use cron, by running: crontab -l",
  );
}

/** Replaces this queue's crontab lines with `line`, or removes them. Returns whether the crontab changed. */
export function replaceLine(chosen: ChosenQueue, line: string | undefined): boolean {
  const before = readCrontab();
  const isOwn = (other: Buffer): boolean => isLineOf(chosen, other.toString());
  const after = before.filter((other) => !isOwn(other));
  const place = before.findIndex(isOwn);
  if (line !== undefined) after.splice(place === -1 ? after.length : place, 0, Buffer.from(line));
  const changed = !Buffer.concat(after).equals(Buffer.concat(before));
  if (changed) writeCrontab(after);
  const wasWatched = before.some((other) => isOwn(other) && isWatchLine(other.toString()));
  if (wasWatched && !isWatchLine(line ?? "")) new WatchLock(chosen).revoke();
  return changed;
}
