/** What `work` gives, or undefined if it throws: for a caller to whom the reason makes no difference. */
export function unlessThrows<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
