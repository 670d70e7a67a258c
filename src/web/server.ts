// The dashboard's entry point. `jobq web` loads this bundle, and no other command does.
import { randomBytes } from "node:crypto";
import { createServer } from "node:http";
import { isIPv6 } from "node:net";
import { hostname } from "node:os";
import { getRequestListener } from "@hono/node-server";
import { type JobQueueOptions, SettingsError } from "../index.js";
import { systemCode } from "../util/errors.js";
import { listenOn } from "../util/listen.js";
import { isLoopback, privatePath } from "./access.js";
import { createApp } from "./app.js";
import { QueueSource } from "./source.js";

interface DashboardOptions {
  readonly queue: Pick<JobQueueOptions, "home" | "file" | "connection">;
  readonly host?: string;
  /** Without it, the usual port or else any that is free. */
  readonly port?: number;
  readonly readOnly?: boolean;
  /** `JOBQ_WEB_TOKEN` and `JOBQ_WEB_URL`. */
  readonly token?: string;
  readonly url?: string;
  /** Told of each fault in jobq itself. */
  onFault(error: unknown): void;
}

interface Dashboard {
  /** It holds the token, unless that is a lasting one, which must not end up in a service's log. */
  readonly address: string;
  readonly isLocalOnly: boolean;
  close(): Promise<void>;
}

const DEFAULT_PORT = 7878;
const MIN_TOKEN_LENGTH = 16;
/** A confirmation's address names each selected job. */
const MAX_HEADER_BYTES = 128 * 1024;

export async function startDashboard(options: DashboardOptions): Promise<Dashboard> {
  const { host = "127.0.0.1", port, readOnly = false, onFault } = options;
  const token = options.token ? checkedToken(options.token) : randomBytes(24).toString("base64url");
  const publicUrl = options.url ? checkedUrl(options.url) : undefined;
  const source = new QueueSource(options.queue);
  const hostNames = isLoopback(host) ? [] : [host.toLowerCase(), hostname().toLowerCase()];
  const rootPath = publicUrl?.pathname ?? "/";
  const site = {
    token,
    isTokenLasting: Boolean(options.token),
    publicUrl,
    hostNames,
    root: rootPath,
    base: rootPath + privatePath(token),
    readOnly,
  };
  const server = createServer(
    { maxHeaderSize: MAX_HEADER_BYTES },
    getRequestListener(createApp(site, source, onFault).fetch),
  );
  const bound = await listenOn(server, host, port ?? DEFAULT_PORT).catch((error: Error) => {
    const mayTakeAnother = port === undefined && !publicUrl && systemCode(error.cause) === "EADDRINUSE";
    return mayTakeAnother ? listenOn(server, host, 0) : Promise.reject(error);
  });
  const name = ["0.0.0.0", "::"].includes(bound.host) ? hostname() : isIPv6(host) ? `[${host}]` : host;
  const root = publicUrl?.href ?? `http://${name}:${bound.port}/`;
  return {
    address: options.token ? root : `${root}?token=${token}`,
    isLocalOnly: isLoopback(bound.host),
    async close() {
      server.close().closeAllConnections();
      await source.close();
    },
  };
}

function checkedToken(token: string): string {
  if (token.length >= MIN_TOKEN_LENGTH) return token;
  throw new SettingsError(
    `JOBQ_WEB_TOKEN must have at least ${MIN_TOKEN_LENGTH} characters`,
    "Make one with: openssl rand -hex 24",
  );
}

function checkedUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text.replace(/\/*$/, "/")) : undefined;
  if (
    url &&
    /^https?:$/.test(url.protocol) &&
    url.href === url.origin + url.pathname &&
    /^(\/[\w.~-]+)*\/$/.test(url.pathname)
  )
    return url;
  throw new SettingsError(
    "JOBQ_WEB_URL is not a plain http or https address",
    "Set it to where the proxy serves the dashboard, such as https://ops.example.com/jobq/",
  );
}
