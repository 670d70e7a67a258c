/** "row 2", or "rows 2-4, 17". The numbers are in rising order. */
export function nameRows(numbers: readonly number[]): string {
  const ranges: [first: number, last: number][] = [];
  for (const number of numbers) {
    const latest = ranges.at(-1);
    if (latest?.[1] === number - 1) latest[1] = number;
    else ranges.push([number, number]);
  }
  const texts = ranges.map(([first, last]) => (first === last ? first : `${first}-${last}`));
  return `${numbers.length === 1 ? "row" : "rows"} ${texts.join(", ")}`;
}
