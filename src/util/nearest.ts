// Mail calls this for each unknown field of each job, so a hopeless comparison ends early.

/** The known name with the fewest edits from `name`, whatever the letter case, unless it takes more than `mostEdits`. */
export function nearest(name: string, known: Iterable<string>, mostEdits = Infinity): string | undefined {
  const typed = name.slice(0, 100).toLowerCase();
  let best: string | undefined;
  let limit = mostEdits;
  for (const candidate of known) {
    const edits = editDistance(typed, candidate.toLowerCase(), limit);
    if (edits <= limit) [best, limit] = [candidate, edits - 1];
  }
  return best;
}

/** The name that was probably meant. With more than a third of its letters wrong, a name would only mislead. */
export function probablyMeant(name: string, known: Iterable<string>): string | undefined {
  return nearest(name, known, Math.max(1, Math.floor(name.length / 3)));
}

/** The end of a complaint about an unknown name: the one that was probably meant, or else all that there are. */
export function nearestOrAll(name: string, known: readonly string[], noun = ""): string {
  const meant = probablyMeant(name, known);
  return meant === undefined ? `the choices are ${known.join(", ")}` : `the nearest ${noun && `${noun} `}is "${meant}"`;
}

/** An edit adds, drops or changes one letter, or swaps two neighbours. Past `limit`, the answer is Infinity. */
function editDistance(from: string, to: string, limit: number): number {
  if (Math.abs(from.length - to.length) > limit) return Infinity;
  let twoAbove: number[] = [];
  let above = [0];
  while (above.length <= to.length) above.push(above.length);
  for (let line = 0; line < from.length; line++) {
    const row = [line + 1];
    for (let column = 0; column < to.length; column++) {
      const replaced = (above[column] ?? 0) + (from[line] === to[column] ? 0 : 1);
      const isSwap = from[line] === to[column - 1] && from[line - 1] === to[column];
      const swapped = isSwap ? (twoAbove[column - 1] ?? 0) + 1 : Infinity;
      row.push(Math.min(replaced, swapped, (above[column + 1] ?? 0) + 1, (row[column] ?? 0) + 1));
    }
    if (row.every((edits) => edits > limit)) return Infinity;
    [twoAbove, above] = [above, row];
  }
  return above[to.length] ?? 0;
}
