import { execFile } from "node:child_process";
import { chmodSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { freePort } from "../ports.js";
import { findProgram, lacks } from "../programs.js";

/** Postfix's master runs only as root. */
export const lacksPostfix = () => lacks("postfix, as root", process.getuid?.() === 0 && !!findProgram("postfix"));

/** As Postfix ships them, without chroot and local delivery. */
const SERVICES = [
  "pickup unix n - n 60 1 pickup",
  "cleanup unix n - n - 0 cleanup",
  "rewrite unix - - n - - trivial-rewrite",
  ...["bounce", "defer", "trace"].map((name) => `${name} unix - - n - 0 bounce`),
  ...["smtp", "relay"].map((name) => `${name} unix - - n - - smtp`),
  ...["error", "retry"].map((name) => `${name} unix - - n - - error`),
  "flush unix n - n 1000? 0 flush",
  "proxymap unix - - n - - proxymap",
  "showq unix n - n - - showq",
  "anvil unix - - n - 1 anvil",
  "tlsmgr unix - - n 1000? 1 tlsmgr",
  "scache unix - - n - 1 scache",
  "postlog unix-dgram n - n - 1 postlogd",
];
const QUEUE_MANAGER = "qmgr unix n - n 300 1 qmgr";

/**
 * A Postfix with its own settings and queue, which listens on loopback and passes all mail to the loopback port
 * `nextHop`. `settings` go into main.cf. If `paused`, mail is only queued until `resume` is called.
 */
export async function startPostfix(nextHop: number, { settings = {}, paused = false } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "jobq-postfix-"));
  chmodSync(folder, 0o755);
  const [config, log, port] = [join(folder, "etc"), join(folder, "log"), await freePort()];
  for (const name of ["etc", "queue"]) mkdirSync(join(folder, name));
  const main = {
    compatibility_level: "3.6",
    queue_directory: join(folder, "queue"),
    data_directory: join(folder, "data"),
    maillog_file: log,
    maillog_file_prefixes: folder,
    myhostname: "relay.example.net",
    inet_interfaces: "127.0.0.1",
    inet_protocols: "ipv4",
    mynetworks: "127.0.0.0/8",
    mydestination: "",
    alias_maps: "",
    alias_database: "",
    relayhost: `[127.0.0.1]:${nextHop}`,
    smtp_dns_support_level: "disabled",
    smtpd_peername_lookup: "no",
    // Otherwise Postfix slows down a client that adds mail faster than it leaves.
    in_flow_delay: "0",
    ...settings,
  };
  const write = (name: string, lines: string[]) => writeFileSync(join(config, name), `${lines.join("\n")}\n`);
  const serve = (more: string[]) =>
    write("master.cf", [`127.0.0.1:${port} inet n - n - - smtpd`, ...SERVICES, ...more]);
  const readLog = () => (existsSync(log) ? readFileSync(log, "utf8") : "");
  const control = (command: string) =>
    promisify(execFile)(findProgram("postfix") as string, ["-c", config, command]).catch((error) => {
      throw new Error(`postfix ${command} failed: ${error.stderr}${readLog()}`);
    });
  write(
    "main.cf",
    Object.entries(main).map(([name, value]) => `${name} = ${value}`),
  );
  serve(paused ? [] : [QUEUE_MANAGER]);
  await control("start");
  return {
    port,
    env: { SMTP_HOST: "127.0.0.1", SMTP_PORT: String(port), SMTP_FROM: "app@example.com" },
    /** The command line of this instance's own sendmail. */
    sendmail: [join(findProgram("postfix") as string, "../sendmail"), "-C", config],
    log: readLog,
    async resume() {
      serve([QUEUE_MANAGER]);
      await control("reload");
    },
    async stop() {
      await control("stop");
      rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}
