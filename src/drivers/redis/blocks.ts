// The block list is one hash, whose values are rows as JSON.
import type { BlockRow, BlockStore } from "../../model/blocks.js";
import { inBatches } from "../../util/group.js";
import type { RedisServer } from "./server.js";

const ROWS_PER_CALL = 1000;

export function redisBlocks(server: RedisServer, queue: string): BlockStore {
  const rowsIn = (values: readonly (Buffer | null)[]): BlockRow[] =>
    values.flatMap((value) => (value ? JSON.parse(String(value)) : []));
  return {
    async find(names) {
      const found: BlockRow[] = [];
      for (const batch of inBatches(names, ROWS_PER_CALL))
        found.push(...rowsIn(await server.onBlocks(queue, ["HMGET", ...batch])));
      return found;
    },
    async all() {
      // A scan may give a row twice.
      const found = new Map<string, BlockRow>();
      let cursor = "0";
      do {
        const [next, page] = await server.onBlocks<[Buffer, Buffer[]]>(queue, [
          "HSCAN",
          cursor,
          "COUNT",
          ROWS_PER_CALL,
        ]);
        for (const row of rowsIn(page.filter((_, at) => at % 2 === 1))) found.set(row.name, row);
        cursor = String(next);
      } while (cursor !== "0");
      return [...found.values()];
    },
    async put(rows) {
      for (const batch of inBatches(rows, ROWS_PER_CALL))
        await server.onBlocks(queue, ["HSET", ...batch.flatMap((row) => [row.name, JSON.stringify(row)])]);
    },
    async remove(names) {
      for (const batch of inBatches(names, ROWS_PER_CALL)) await server.onBlocks(queue, ["HDEL", ...batch]);
    },
  };
}
