import { type JobqError, messageOf, SettingsError, StorageError, UnavailableError } from "../../model/errors.js";
import { tlsFailure } from "../tls.js";
import type { RedisAddress } from "./address.js";

/** The client's own error is not kept as the cause: it holds the command's arguments, which may be the password. */
export function explain(error: unknown, { host, port, secure, password }: RedisAddress): JobqError {
  const server = `Redis at ${host}:${port}`;
  if (Object(error).code === "ERR_SSL_TLSV13_ALERT_CERTIFICATE_REQUIRED") {
    return new UnavailableError(
      `${server} demands a client certificate, which jobq cannot present`,
      "Stored jobs are kept. Set tls-auth-clients to no or optional on the server.",
    );
  }
  const refusal = tlsFailure(server, error);
  if (refusal) return refusal;
  const said = messageOf(error).replace(/ script: .*/s, "");
  const reason = password ? said.replaceAll(password, "***") : said;
  if (isDemoted(error)) {
    return new UnavailableError(
      `${server} is a read-only replica`,
      `Stored jobs are kept. Unless a failover is under way, point the connection's "url" at the primary.`,
    );
  }
  if (!isReply(error) || /^(LOADING|BUSY|CLUSTERDOWN|TRYAGAIN|ASK|NOREPLICAS)\b|max number/.test(said)) {
    // A port without TLS often meets the handshake with silence.
    const running = secure ? "running with TLS on that port" : "running";
    return new UnavailableError(
      `${server} is unavailable (${reason})`,
      `Stored jobs are kept. Check that the server is ${running}, and the connection's "url" in config.json.`,
    );
  }
  if (/^(NOAUTH|WRONGPASS|NOPERM|DENIED)\b|user executing/.test(said)) {
    return new UnavailableError(
      `${server} refused the account (${reason})`,
      'Stored jobs are kept. Check the user and the password in the connection\'s "url".',
    );
  }
  if (/^(MOVED|CROSSSLOT)\b/.test(said)) {
    return new SettingsError(`${server} is part of a cluster (${reason})`, 'Give the connection "cluster": true.');
  }
  if (/^WRONGTYPE\b|DB index|SELECT/.test(said)) {
    return new SettingsError(
      `${server} has no queue where the connection says (${reason})`,
      'Check the connection\'s "prefix" and "queue", and the database number in its "url".',
    );
  }
  return new StorageError(
    `${server} refused the command (${reason})`,
    "Stored jobs are kept. Check the server's log, its free memory and its disk.",
  );
}

/** True for a refusal by the server, and false for a fault of the connection. */
export function isReply(error: unknown): boolean {
  return error instanceof Error && error.name === "ReplyError";
}

/** Before version 7, Redis wraps the refusal of a script's command in an error of its own. */
export function isDemoted(error: unknown): boolean {
  return isReply(error) && /(^| -)(READONLY|MASTERDOWN) /.test(messageOf(error));
}
