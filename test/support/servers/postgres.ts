import { execFile } from "node:child_process";
import { chownSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import type { Certificates } from "../certificates.js";
import { freePort } from "../ports.js";
import { findProgram } from "../programs.js";
import { installCertificate } from "./certificate.js";
import { launch, restartable, type TestServer } from "./process.js";

const NOBODY = 65534;

interface PostgresOptions {
  /** Refuse plain text. */
  tls?: Certificates;
  /** More flags for the server. */
  flags?: string[];
  /** The kind of connection that pg_hba.conf admits, where `tls` is given. */
  admits?: "hostssl" | "hostnossl" | "host";
  /** Start as a streaming standby of this server. */
  standbyOf?: TestServer;
}

/** A cluster of its own, with no Unix socket. The account in its URL is a superuser. */
export async function startPostgres({
  tls,
  standbyOf,
  flags: more = [],
  admits = "hostssl",
}: PostgresOptions = {}): Promise<TestServer> {
  const folder = mkdtempSync(join(tmpdir(), "jobq-postgres-"));
  const [data, passwordFile] = [join(folder, "data"), join(folder, "password")];
  const password = "postgres-test-password";
  writeFileSync(passwordFile, password);
  const files = tls && installCertificate(tls, folder);
  // PostgreSQL refuses to run as root.
  const account = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
  if (account)
    for (const path of [folder, passwordFile, ...Object.values(files ?? {})]) chownSync(path, NOBODY, NOBODY);
  const options = { ...account, cwd: folder, env: { PATH: process.env.PATH } };
  const setup = ["-D", data, "-U", "jobq", "--pwfile", passwordFile, "-A", "scram-sha-256", "-E", "UTF8"];
  const [program, ...flags] = standbyOf
    ? ["pg_basebackup", "-D", data, "-d", String(standbyOf.connection.url), "-R", "--checkpoint=fast"]
    : ["initdb", ...setup, "--no-locale"];
  await promisify(execFile)(findProgram(program), [...flags, "--no-sync"], options);
  if (tls) writeFileSync(join(data, "pg_hba.conf"), `${admits} all all 127.0.0.1/32 scram-sha-256\n`);

  const port = await freePort();
  const url = `postgres://jobq:${password}@127.0.0.1:${port}/postgres`;
  const ready = async () => {
    const client = new pg.Client(tls && admits === "hostssl" ? `${url}?sslmode=no-verify` : url).on("error", () => {});
    await client.connect().finally(() => client.end());
  };
  const args = ["-D", data, "-p", String(port), "-h", "127.0.0.1", "-k", "", ...more];
  if (files) args.push("--ssl=on", `--ssl_cert_file=${files.cert}`, `--ssl_key_file=${files.key}`);
  const start = () => launch(findProgram("postgres"), args, ready, options);
  // SIGQUIT ends every process of the cluster at once, with no checkpoint. SIGKILL would leave the backends running.
  return { connection: { driver: "database", url }, ...(await restartable(start, folder, "SIGQUIT")) };
}
