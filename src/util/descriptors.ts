import { closeSync } from "node:fs";

/** Closes the open file once `use` has ended, however it ended. */
export function using<T>(descriptor: number, use: (descriptor: number) => T): T {
  try {
    return use(descriptor);
  } finally {
    closeSync(descriptor);
  }
}
