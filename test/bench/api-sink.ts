import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import type { Sink } from "./sink.js";

/** Answers as Resend does, after `delay` milliseconds, and keeps nothing. */
export async function startApiSink(delay = 0): Promise<Omit<Sink, "traffic">> {
  let received = 0;
  const server = createServer(async (request, response) => {
    const { to, html } = Object(await json(request));
    if (!to || !html) return void response.writeHead(422).end();
    const receipt = JSON.stringify({ id: String(++received) });
    setTimeout(() => response.writeHead(200, { "content-type": "application/json" }).end(receipt), delay);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    port: (server.address() as AddressInfo).port,
    received: async () => received,
    async stop() {
      server.closeAllConnections();
      server.close();
    },
  };
}
