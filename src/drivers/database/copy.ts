import { existsSync, openSync } from "node:fs";
import { using } from "../../util/files.js";
import { accessOf, grant } from "../file/access.js";
import { Database } from "./connection.js";
import { sqlite } from "./dialects/sqlite.js";
import { sql } from "./sql.js";

/** SQLite makes the copy, of one moment, while others go on using the database. */
export async function copySqlite(from: string, to: string): Promise<void> {
  if (!existsSync(from) || existsSync(to)) return;
  using(openSync(to, "wx", 0o600), (file) => grant(file, accessOf(from)));
  const database = new Database(sqlite(from));
  await database.run(sql`VACUUM INTO ${to}`).finally(() => database.close());
}
