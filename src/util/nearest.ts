/** The known name with the fewest edits from `name`, whatever the letter case, unless it takes more than `mostEdits`. */
export function nearest(name: string, known: Iterable<string>, mostEdits = Infinity): string | undefined {
  const typed = name.slice(0, 100).toLowerCase();
  const ranked = [...known].map((candidate) => ({ candidate, edits: editDistance(typed, candidate.toLowerCase()) }));
  return ranked.filter(({ edits }) => edits <= mostEdits).sort((a, b) => a.edits - b.edits)[0]?.candidate;
}

function editDistance(from: string, to: string): number {
  let above = Array.from({ length: to.length + 1 }, (_, column) => column);
  for (let line = 0; line < from.length; line++) {
    const row = [line + 1];
    for (let column = 0; column < to.length; column++) {
      const replaced = (above[column] ?? 0) + (from[line] === to[column] ? 0 : 1);
      row.push(Math.min(replaced, (above[column + 1] ?? 0) + 1, (row[column] ?? 0) + 1));
    }
    above = row;
  }
  return above[to.length] ?? 0;
}
