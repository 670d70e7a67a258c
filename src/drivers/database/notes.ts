// A row's `note` is the JSON pair of the note's name and its text.

import { sql } from "./sql.js";
import { digest, type SqlStore } from "./store.js";

export async function readNotes({ database, tables }: SqlStore): Promise<Map<string, string>> {
  const { rows } = await database.run<{ note: string }>(sql`SELECT note FROM ${tables.notes}`);
  return new Map(rows.map(({ note }) => JSON.parse(note)));
}

export async function swapNote(store: SqlStore, name: string, expected?: string, next?: string): Promise<boolean> {
  const { database, dialect, tables } = store;
  const key = digest(name);
  const note = (text?: string): string => store.json([name, text]);
  if (next === expected) return (await readNotes(store)).get(name) === expected;
  const isExpected = sql`name = ${key} AND note = ${note(expected)}`;
  const insert = dialect.insertIfAbsent(tables.notes, sql`(name, note) VALUES (${key}, ${note(next)})`);
  const update = sql`UPDATE ${tables.notes} SET note = ${note(next)} WHERE ${isExpected}`;
  const deletion = sql`DELETE FROM ${tables.notes} WHERE ${isExpected}`;
  return (await database.write([expected === undefined ? insert : next === undefined ? deletion : update])) > 0;
}
