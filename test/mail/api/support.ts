import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { startTokenServer } from "../../support/token-server.js";

export const APIS = ["ses", "mailgun", "microsoft", "postmark", "resend", "sendgrid", "brevo"];
export const JSON_APIS = ["postmark", "resend", "sendgrid", "brevo"];
export const KEY = "SG.dummy-key-4f9c2b7e1a6d";
export const ID = "49a3999c-0ce1-4ea6-ab68-afcd6dc2e794";
export const HANG_UP = Symbol("hang up");

/** What each provider documents as its answer to a mail that it takes. */
const RECEIPTS = {
  ses: { json: { MessageId: ID } },
  mailgun: { json: { id: `<${ID}@example.com>`, message: "Queued. Thank you." } },
  microsoft: { status: 202, headers: { "request-id": ID } },
  postmark: { json: { ErrorCode: 0, Message: "OK", MessageID: ID } },
  resend: { json: { id: ID } },
  sendgrid: { status: 202, headers: { "x-message-id": ID } },
  brevo: { status: 201, json: { messageId: `<${ID}@smtp-relay.example.com>` } },
};

/** A stand-in for a provider on loopback, and the settings that lead to it. `answer` may replace its receipt. */
export async function startApi(api: string, answer = (_request): unknown => undefined) {
  const requests = [];
  const server = createServer(async (incoming, response) => {
    const body = await buffer(incoming);
    const { method, url: path, headers } = incoming;
    const json = headers["content-type"]?.includes("json") && body.length > 0 ? JSON.parse(String(body)) : undefined;
    requests.push({ method, path, headers, body, json, at: Date.now() });
    const given = (await provider.answer(requests.at(-1))) ?? RECEIPTS[api];
    if (given === HANG_UP) return void response.destroy();
    response.writeHead(given.status ?? 200, { "content-type": "application/json", ...given.headers });
    response.end(given.text ?? JSON.stringify(given.json));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = () => {
    server.closeAllConnections();
    server.close();
  };
  onTestFinished(stop);
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const tokens = api === "microsoft" ? await startTokenServer() : undefined;
  const login = tokens
    ? {
        SMTP_USER: "app@example.com",
        SMTP_OAUTH_TOKEN_URL: tokens.url,
        SMTP_OAUTH_CLIENT_ID: "client",
        SMTP_OAUTH_CLIENT_SECRET: KEY,
      }
    : { SMTP_API_KEY: KEY, ...(api === "ses" && { SMTP_API_KEY_ID: "DUMMYID", SMTP_API_REGION: "eu-west-1" }) };
  const env = { SMTP_API: api, SMTP_API_URL: url, SMTP_FROM: "Shop <app@example.com>", ...login };
  const provider = { url, env, requests, tokens, answer, stop };
  return provider;
}

export function formOf({ headers, body }) {
  return new Response(body, { headers: { "content-type": headers["content-type"] } }).formData();
}

/** The data of a raw message, in place of the usual mail's. */
export function raw(lines: string[], email: string | string[] = "ada@example.com", more = {}) {
  return { subject: undefined, message: undefined, email, eml: lines.join("\n"), ...more };
}
