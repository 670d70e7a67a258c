import type { ChosenQueue } from "../../config/chosen-queue.js";
import { readCrontab, writeCrontab } from "./crontab.js";
import { isLineOf, isWatchLine } from "./line.js";
import { WatchLock } from "./watch-lock.js";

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
