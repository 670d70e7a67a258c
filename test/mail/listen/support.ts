import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { onTestFinished } from "vitest";
import { makeCertificates } from "../../support/certificates.js";
import { until } from "../../support/wait.js";

export const PASSWORD = "a long pässword, with spaces";

export const base64 = (text: string) => Buffer.from(text).toString("base64");

export function makeTls(names?: string) {
  const { folder, caFile } = makeCertificates(names);
  const [tlsCert, tlsKey] = [`${folder}/relay.pem`, `${folder}/relay.key`];
  return { caFile, options: { tlsCert, tlsKey }, flags: ["--tls-cert", tlsCert, "--tls-key", tlsKey] };
}

/** Waits until a started `jobq listen` has its port. */
export async function portOf({ output, child }) {
  await until(() => output.stdout.includes("\n") || child.exitCode !== null);
  const port = /^Listening for SMTP on \S+:(\d+)$/m.exec(output.stdout)?.[1];
  if (!port) throw new Error(output.stderr);
  return Number(port);
}

/** A client that says exactly what it is told to. `reply` gives the next whole reply, or "closed". */
export function clientOn(socket: Socket) {
  onTestFinished(() => void socket.destroy());
  let [unread, isClosed] = ["", false];
  socket.on("data", (bytes) => (unread += bytes)).on("error", () => {});
  socket.on("close", () => (isClosed = true));
  const reply = async (): Promise<string> => {
    for (;;) {
      const [whole] = /^(\d{3}-.*\r\n)*\d{3} .*\r\n/.exec(unread) ?? [];
      unread = unread.slice(whole?.length ?? 0);
      if (whole || isClosed) return whole?.trim() ?? "closed";
      await new Promise<void>((resolve) => {
        const wake = () => resolve(void socket.off("data", wake).off("close", wake));
        socket.on("data", wake).on("close", wake);
      });
    }
  };
  function say(line: string) {
    socket.write(`${line}\r\n`);
    return reply();
  }
  /** Says each line in turn, and gives the codes of the replies. */
  async function codes(...lines: string[]) {
    const replies = [];
    for (const line of lines) replies.push((await say(line)).match(/^\w+/)[0]);
    return replies.join(" ");
  }
  async function mail(body = "x") {
    await codes(...ENVELOPE, "DATA");
    return say(`Subject: Hello\r\n\r\n${body}\r\n.`);
  }
  return { socket, reply, say, codes, mail };
}

export const ENVELOPE = ["MAIL FROM:<me@example.com>", "RCPT TO:<ada@example.com>"];

export async function dial(port: number, localAddress = "127.0.0.1") {
  const client = clientOn(connect({ port, host: "127.0.0.1", localAddress, noDelay: true }));
  await once(client.socket, "connect");
  return { ...client, greeting: await client.reply() };
}
