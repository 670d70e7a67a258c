import type { AddressInfo } from "node:net";
import { simpleParser } from "mailparser";
import { SMTPServer } from "smtp-server";

/**
 * A real SMTP server on loopback that keeps what it receives. `options` are smtp-server's own, except
 * `port`, and `beforeReply`, which runs once a mail is in: it may stall, or throw to refuse the mail.
 */
export async function startRelay({ port = 0, beforeReply = undefined, ...options } = {}) {
  const mails = [];
  const counts = { connections: 0 };
  const server = new SMTPServer({
    authOptional: true,
    allowInsecureAuth: true,
    disabledCommands: ["STARTTLS"],
    disableReverseLookup: true,
    closeTimeout: 1,
    ...options,
    onData(stream, session, reply) {
      const receive = async () => {
        const raw = Buffer.concat(await stream.toArray());
        const mail = {
          from: session.envelope.mailFrom.address,
          recipients: session.envelope.rcptTo.map(({ address }) => address),
          user: session.user,
          secure: session.secure,
          raw: raw.toString(),
          bytes: raw,
          parsed: await simpleParser(raw),
        };
        await beforeReply?.(mail, session);
        mails.push(mail);
      };
      receive().then(() => reply(), reply);
    },
  });
  // Tests kill clients on purpose, and the server reports each reset as an error.
  server.on("error", () => {});
  server.server.on("connection", () => counts.connections++);
  await new Promise((listening) => server.listen(port, "127.0.0.1", listening));
  const boundPort = (server.server.address() as AddressInfo).port;
  return {
    server,
    mails,
    counts,
    port: boundPort,
    env: { SMTP_HOST: "127.0.0.1", SMTP_PORT: String(boundPort), SMTP_FROM: "app@example.com" },
    stop: () => new Promise((closed) => server.close(closed)),
  };
}
