// The server behind "unsubscribeUrl". It faces the internet, so it can do nothing but unsubscribe, and shows no address.
import type { IncomingMessage } from "node:http";
import { faultOf } from "../config/faults.js";
import type { Settings } from "../config/settings.js";
import { SettingsError } from "../util/errors.js";
import { type Listening, listenOn } from "../util/listen.js";
import { checkOptions } from "../util/objects.js";
import type { JobQueue, JobQueueOptions } from "./job-queue.js";
import { LiveQueue } from "./live-queue.js";

export interface ListenHttpOptions extends Pick<JobQueueOptions, "home" | "file" | "connection"> {
  port: number;
  /** Default: 127.0.0.1. */
  host?: string;
  /** Told why a request had to be answered with "try again". */
  onFault?(error: unknown): void;
}

/** `body` is HTML. A list's name, the only text that varies, has no character that needs escaping. */
interface Page {
  readonly status: number;
  readonly title: string;
  readonly body: string;
}

const NOT_FOUND: Page = {
  status: 404,
  title: "This link is not valid",
  body: "<p>Nothing was changed. Check that you have the whole link from the mail.</p>",
};
const TRY_AGAIN: Page = {
  status: 503,
  title: "That did not work",
  body: "<p>You are not unsubscribed yet. Please try again in a few minutes.</p>",
};
const HEADERS = {
  "Content-Type": "text/html; charset=utf-8",
  "Content-Security-Policy":
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'",
  "Cache-Control": "no-store",
  "Referrer-Policy": "no-referrer",
  "X-Robots-Tag": "noindex",
};
const STYLE =
  "body{max-width:32rem;margin:18vh auto;padding:0 20px;font:1rem/1.5 system-ui,sans-serif}button{font:inherit;padding:10px 20px}";

/** Serves the unsubscribe links of a queue's mail until it is closed. It follows changes to the settings. */
export async function listenHttp(options: ListenHttpOptions): Promise<Listening> {
  checkOptions(options, ["port", "host", "onFault", "home", "file", "connection"], "listenHttp");
  const { port, host = "127.0.0.1", onFault, ...choice } = options;
  const live = new LiveQueue({ ...choice, lockFreeReads: true });
  // A missing setting is refused now, and not with each request.
  pathOf(live.last.connection.settings);
  const { createServer } = await import("node:http");
  const server = createServer(async (request, response) => {
    let page = TRY_AGAIN;
    try {
      page = await answer(request, live.current());
    } catch (error) {
      onFault?.(error);
    }
    response.writeHead(page.status, HEADERS).end(htmlOf(page));
  });
  const close = async (): Promise<void> => {
    server.close().closeAllConnections();
    await live.close();
  };
  return { ...(await listenOn(server, host, port)), close };
}

/** Mail scanners follow links, so only a POST changes anything (RFC 8058). Its body says nothing that the link does not. */
async function answer({ method = "", url = "" }: IncomingMessage, queue: JobQueue): Promise<Page> {
  const [, path, query] = /^([^?]*)\??(.*)$/.exec(url) ?? [];
  // A proxy may strip the path.
  const isLink = path === pathOf(queue.connection.settings) || path === "/";
  if (!isLink || !["GET", "HEAD", "POST"].includes(method)) return NOT_FOUND;
  const dryRun = method !== "POST";
  const left = await queue.blockList.unsubscribe(new URLSearchParams(query).get("token") ?? "", { dryRun });
  if (!left) return NOT_FOUND;
  if (dryRun)
    return {
      status: 200,
      title: `Leave “${left.list}”?`,
      body: '<form method="post"><button>Unsubscribe</button></form>',
    };
  return { status: 200, title: "You are unsubscribed", body: `<p>You will get no more mail from “${left.list}”.</p>` };
}

function pathOf(settings: Settings): string {
  if (settings.unsubscribeUrl !== undefined) return new URL(settings.unsubscribeUrl).pathname;
  throw (
    faultOf(settings, "unsubscribeUrl") ??
    new SettingsError(
      `there is no address to serve: ${settings.configPath} has no "unsubscribeUrl"`,
      'Set it to the public address that leads here, such as "https://example.com/unsubscribe".',
    )
  );
}

function htmlOf({ title, body }: Page): string {
  return `<!doctype html><html lang="en"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark"><title>${title}</title><style>${STYLE}</style><h1>${title}</h1>${body}</html>`;
}
