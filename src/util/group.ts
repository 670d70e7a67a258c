/** `Map.groupBy`, which Node 20 lacks. */
export function groupBy<Item, Key>(items: readonly Item[], keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

export function byQueue<Item extends { readonly queue: string }>(items: readonly Item[]): Map<string, Item[]> {
  return groupBy(items, ({ queue }) => queue);
}

/** Splits `items` into batches of at most `most`, which weigh at most `capacity`. A heavier item goes alone. */
export function inBatches<Item>(
  items: readonly Item[],
  most: number,
  capacity = 0,
  weigh: (item: Item) => number = () => 0,
): Item[][] {
  const batches: Item[][] = [];
  let room = 0;
  for (const item of items) {
    const weight = weigh(item);
    if (weight > room || (batches.at(-1)?.length ?? most) === most) {
      batches.push([]);
      room = capacity;
    }
    batches.at(-1)?.push(item);
    room -= weight;
  }
  return batches;
}
