import { existsSync, readdirSync } from "node:fs";
import { delimiter, join } from "node:path";

const POSTGRES = "/usr/lib/postgresql";

/** Looks on the PATH, and where Debian puts servers. */
export function findProgram(name: string) {
  const postgres = existsSync(POSTGRES) ? readdirSync(POSTGRES).map((version) => join(POSTGRES, version, "bin")) : [];
  const folders = [...postgres.reverse(), ...(process.env.PATH ?? "").split(delimiter), "/usr/sbin"];
  return folders.map((folder) => join(folder, name)).find((path) => existsSync(path));
}

/**
 * For `describe.skipIf`. Names what is skipped; with TESTS_MUST_NOT_SKIP set, as in CI, it fails instead.
 * `npm run test:fast` lacks every program.
 */
export function lacks(what: string, present: boolean = findProgram(what) !== undefined) {
  if (process.env.TESTS_IN_PROCESS_ONLY) return true;
  if (present) return false;
  if (process.env.TESTS_MUST_NOT_SKIP) throw new Error(`These tests need ${what}, and may not be skipped here`);
  process.stderr.write(`Skipping the tests that need ${what}\n`);
  return true;
}
