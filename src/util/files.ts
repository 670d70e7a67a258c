import { accessSync, closeSync, statSync } from "node:fs";
import { relative, sep } from "node:path";

/** Closes the open file once `use` has ended, however it ended. */
export function using<T>(descriptor: number, use: (descriptor: number) => T): T {
  try {
    return use(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/**
 * Runs `work`, which stats or reads something that may be a pipe. After a stat of a pipe, Node's module loader stops
 * following symbolic links until something else is statted (nodejs/node#51142), and linked packages fail to load.
 */
export function onPossiblePipe<Result>(work: () => Result): Result {
  try {
    return work();
  } finally {
    statSync("/");
  }
}

/** Whether `path` is the folder, or lies in it. No link is followed. */
export function isWithin(folder: string, path: string): boolean {
  return relative(folder, path).split(sep)[0] !== "..";
}

/** Whether this user has these rights to the path, such as `constants.W_OK`. */
export function hasRights(path: string, rights: number): boolean {
  try {
    accessSync(path, rights);
    return true;
  } catch {
    return false;
  }
}
