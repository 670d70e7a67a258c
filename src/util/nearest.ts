/** The known name with the fewest edits from `name`, whatever the letter case, unless it takes more than `mostEdits`. */
export function nearest(name: string, known: Iterable<string>, mostEdits = Infinity): string | undefined {
  const typed = name.slice(0, 100).toLowerCase();
  const ranked = [...known]
    .filter((candidate) => Math.abs(candidate.length - typed.length) <= mostEdits)
    .map((candidate) => ({ candidate, edits: editDistance(typed, candidate.toLowerCase()) }));
  return ranked.filter(({ edits }) => edits <= mostEdits).sort((a, b) => a.edits - b.edits)[0]?.candidate;
}

/** An edit adds, drops or changes one letter, or swaps two neighbours. */
function editDistance(from: string, to: string): number {
  let twoAbove: number[] = [];
  let above = Array.from({ length: to.length + 1 }, (_, column) => column);
  for (let line = 0; line < from.length; line++) {
    const row = [line + 1];
    for (let column = 0; column < to.length; column++) {
      const replaced = (above[column] ?? 0) + (from[line] === to[column] ? 0 : 1);
      const isSwap = from[line] === to[column - 1] && from[line - 1] === to[column];
      const swapped = isSwap ? (twoAbove[column - 1] ?? 0) + 1 : Infinity;
      row.push(Math.min(replaced, swapped, (above[column + 1] ?? 0) + 1, (row[column] ?? 0) + 1));
    }
    [twoAbove, above] = [above, row];
  }
  return above[to.length] ?? 0;
}
