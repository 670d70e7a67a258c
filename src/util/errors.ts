import { systemCode } from "../model/errors.js";

/** What `work` gives, or undefined if it throws: for a caller to whom the reason makes no difference. */
export function unlessThrows<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/** What `work` gives, or undefined if it fails with one of these system codes, such as `ENOENT`. */
export function unlessCode<Result>(codes: readonly string[], work: () => Result): Result | undefined {
  try {
    return work();
  } catch (error) {
    if (codes.includes(systemCode(error) ?? "")) return undefined;
    throw error;
  }
}
