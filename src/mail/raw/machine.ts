// What this machine calls itself and its users. It asks no name server, so that a mail never waits for one.
import { readFileSync } from "node:fs";
import { hostname, userInfo } from "node:os";
import { unlessThrows } from "../../util/errors.js";

/** A server is often named after its site, as `example.com` or `example.co.uk`, whose mailboxes are elsewhere. */
const WHOLE_DOMAIN = /^[^.]+\.(?:(?:co|com|org|net|ac|edu|gov|or|ne)\.[a-z]{2}|[^.]+)$/;

let hostsFile: string | undefined;

export function shortHostName(): string {
  return hostname().toLowerCase().replace(/\..*/, "");
}

/** Whether this is the machine's name with its domain. Where the host name is short, /etc/hosts has the two on one line. */
export function isFullHostName(domain: string): boolean {
  if (!domain.startsWith(`${shortHostName()}.`) || WHOLE_DOMAIN.test(domain)) return false;
  hostsFile ??= systemFile("/etc/hosts").toLowerCase().replace(/#.*/g, "");
  const own = hostname().toLowerCase();
  const lines = hostsFile.split("\n").map((line) => line.split(/\s+/));
  return domain === own || lines.some((names) => names.includes(own) && names.includes(domain));
}

/** Users from a directory service such as LDAP are not found, except the user who runs this process. */
export function isMachineUser(name: string): boolean {
  return `\n${systemFile("/etc/passwd")}`.includes(`\n${name}:`) || name === unlessThrows(() => userInfo().username);
}

export function systemFile(path: string): string {
  return unlessThrows(() => readFileSync(path, "utf8")) ?? "";
}
