// What `doctor` says about sharing a database with a Laravel app.
import type { Risk } from "../../model/driver.js";
import { sql } from "./sql.js";
import type { SqlStore } from "./store.js";

export const LARAVEL_FAILED_TABLE = "failed_jobs";

const SHARED_LOCK: Risk = {
  state: "warning",
  detail:
    "this SQLite file is also an app's: while jobq adds or runs jobs it takes the write lock, and Laravel's worker fails a job unrun (\"database is locked\") if it meets that lock",
  cure: "In config/database.php, set 'transaction_mode' => 'IMMEDIATE', which needs PHP 8.4. Or give jobq a SQLite file of its own, with a second queue connection to it in the app.",
};

/** For `doctor`: how jobq and a Laravel app in the same database can harm each other. */
export async function laravelRisks(store: SqlStore): Promise<Risk[]> {
  const risks = store.dialect.singleWriter && (await hasApp(store)) ? [SHARED_LOCK] : [];
  if (store.names.failed !== LARAVEL_FAILED_TABLE) return risks;
  const detail = `jobq's failed jobs are in ${LARAVEL_FAILED_TABLE}, where Laravel's "queue:retry all" stops at them and "queue:flush" deletes them`;
  const cure =
    store.config.failedTable === undefined
      ? 'Run "jobq status" once with an account that may create tables, then grant this one its rights on the new table.'
      : 'Take "failedTable" out of the connection. The jobs then move to a table of their own.';
  return [...risks, { state: "warning", detail, cure }];
}

/** Laravel lists its migrations in a table, and the jobs table that it makes lacks jobq's index. */
async function hasApp({ database, hasDueIndex }: SqlStore): Promise<boolean> {
  return (
    !hasDueIndex || (await database.run(sql`SELECT 1 FROM sqlite_master WHERE name = 'migrations'`)).rows.length > 0
  );
}
