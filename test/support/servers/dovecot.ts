import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdirSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { userInfo } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { makeCertificates } from "../certificates.js";
import { temporaryFolder } from "../home.js";
import { freePort } from "../ports.js";
import { findProgram } from "../programs.js";
import { launch } from "./process.js";

const PASSWORD = 'p@ss "word" 1';
/** Dovecot refuses to keep mail as root. */
const NOBODY = 65534;

/** A Dovecot 2.3 of its own, with one inbox, which ends with the test. It has a port for TLS, and one for STARTTLS. */
export async function startDovecot({ ssl = "required" } = {}) {
  const folder = temporaryFolder();
  const certificates = makeCertificates();
  const [port, plainPort] = [await freePort(), await freePort()];
  const { uid, gid, username } = userInfo();
  const maildir = join(folder, "mail");
  chmodSync(folder, 0o755);
  for (const name of ["", "new", "cur", "tmp"]) {
    mkdirSync(join(maildir, name));
    chmodSync(join(maildir, name), 0o777);
  }
  const asThisUser = `
    default_internal_user = ${username}
    default_login_user = ${username}
    default_internal_group = ${execFileSync("id", ["-gn"])}`;
  writeFileSync(join(folder, "users"), `ada@example.com:{PLAIN}${PASSWORD}\n`, { mode: 0o644 });
  writeFileSync(
    join(folder, "dovecot.conf"),
    `${uid === 0 ? "" : asThisUser}
    base_dir = ${folder}/run
    state_dir = ${folder}/state
    log_path = ${folder}/log
    protocols = imap
    listen = 127.0.0.1
    ssl = ${ssl}
    ssl_cert = <${certificates.folder}/relay.pem
    ssl_key = <${certificates.folder}/relay.key
    auth_failure_delay = 0
    first_valid_uid = 1
    mail_location = maildir:${maildir}
    passdb {
      driver = passwd-file
      args = ${folder}/users
    }
    userdb {
      driver = static
      args = uid=${uid || NOBODY} gid=${gid || NOBODY} home=${maildir}
    }
    service anvil {
      chroot =
      unix_listener anvil-auth-penalty {
        mode = 0
      }
    }
    service imap-login {
      chroot =
      inet_listener imap {
        port = ${plainPort}
      }
      inet_listener imaps {
        port = ${ssl === "no" ? 0 : port}
      }
    }\n`,
  );
  async function greets() {
    const socket = connect(plainPort, "127.0.0.1");
    await once(socket, "data").finally(() => socket.destroy());
  }
  const end = await launch(findProgram("dovecot"), ["-F", "-c", join(folder, "dovecot.conf")], greets);
  onTestFinished(() => end("SIGTERM"));

  const url = (scheme: string, at: number) =>
    `${scheme}://ada@example.com@127.0.0.1:${at}/INBOX?sslrootcert=${certificates.caFile}`;
  let delivered = 0;
  return {
    folder,
    maildir,
    env: { BOUNCE_IMAP_URL: url("imaps", port), BOUNCE_IMAP_PASS: PASSWORD },
    startTlsUrl: url("imap", plainPort),
    deliver(message: string) {
      const name = `${1_700_000_000 + ++delivered}.test`;
      writeFileSync(join(maildir, "tmp", name), message, { mode: 0o644 });
      renameSync(join(maildir, "tmp", name), join(maildir, "new", name));
    },
    /** Each message's flags. In a Maildir they end its name, and "S" means read. */
    flags: () =>
      ["new", "cur"].flatMap((name) => readdirSync(join(maildir, name))).map((name) => name.split(":2,")[1] ?? ""),
  };
}
