import { execFile } from "node:child_process";
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { createConnection } from "mysql2/promise";
import type { Certificates } from "../certificates.js";
import { freePort } from "../ports.js";
import { findProgram } from "../programs.js";
import { installCertificate } from "./certificate.js";
import { launch, restartable, type TestServer } from "./process.js";

interface MariadbOptions {
  /** Refuse plain text, unless `allowsPlainText`. */
  tls?: Certificates;
  allowsPlainText?: boolean;
  /** More flags for the server. */
  flags?: string[];
}

/** A server of its own, which reads no option file. The account in its URL has every right. */
export async function startMariadb({ tls, allowsPlainText, flags = [] }: MariadbOptions = {}): Promise<TestServer> {
  const folder = mkdtempSync(join(tmpdir(), "jobq-mariadb-"));
  const password = "mariadb-test-password";
  const common = [
    "--no-defaults",
    `--datadir=${join(folder, "data")}`,
    `--tmpdir=${folder}`,
    "--innodb-log-file-size=32M",
    "--skip-name-resolve",
    ...(process.getuid() === 0 ? [`--user=${userInfo().username}`] : []),
  ];
  await promisify(execFile)(findProgram("mariadb-install-db"), [...common, "--skip-test-db"], { cwd: folder });
  const setup = [
    "CREATE DATABASE IF NOT EXISTS jobq;",
    `GRANT ALL ON *.* TO jobq@'127.0.0.1' IDENTIFIED BY '${password}' WITH GRANT OPTION;`,
  ];
  writeFileSync(join(folder, "setup.sql"), setup.join("\n"));

  const port = await freePort();
  const url = `mariadb://jobq:${password}@127.0.0.1:${port}/jobq`;
  const files = tls && installCertificate(tls, folder);
  const ssl = tls && !allowsPlainText ? { rejectUnauthorized: false } : undefined;
  const ready = async () => (await createConnection({ uri: url, ssl })).end();
  const args = [
    ...common,
    `--port=${port}`,
    "--bind-address=127.0.0.1",
    `--socket=${join(folder, "socket")}`,
    `--pid-file=${join(folder, "pid")}`,
    `--init-file=${join(folder, "setup.sql")}`,
    ...(files ? [`--ssl-cert=${files.cert}`, `--ssl-key=${files.key}`] : ["--skip-ssl"]),
    ...(ssl ? ["--require-secure-transport"] : []),
    ...flags,
  ];
  const start = () => launch(findProgram("mariadbd"), args, ready);
  return { connection: { driver: "database", url }, ...(await restartable(start, folder)) };
}
