// Rows of the block list as earlier releases stored them.
import { type BlockRow, NEVER } from "../../model/blocks.js";

/**
 * In a database, 0.3.0 stored no `until` beside a row's text. That text is either a link secret in hex, which never
 * ends, or a block as JSON, with an `until` if it expires.
 */
export function upgradeBlockRow({ name, text, until }: Omit<BlockRow, "until"> & { until?: number }): BlockRow {
  return { name, text, until: until ?? (text.startsWith("{") ? JSON.parse(text).until : undefined) ?? NEVER };
}
