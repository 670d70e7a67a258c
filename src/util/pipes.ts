import { statSync } from "node:fs";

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
