// Who may ask: the request's Host and Origin must be the dashboard's own, and it must carry the token.
//
// A browser sends a host's cookies to all of its ports. So the cookie is for one path only, which no other server can guess.
import { createHash, createHmac, timingSafeEqual } from "node:crypto";
import type { MiddlewareHandler } from "hono";
import { getCookie, setCookie } from "hono/cookie";
import { DAY, SECOND } from "../util/duration.js";
import type { Env, Site, WebContext } from "./context.js";
import { FIND_BASE_SCRIPT, REFUSAL_STYLE, refusalPage } from "./parts/layout.js";

const COOKIE_NAME = "jobq_web";
const COOKIE_MAX_AGE_SECONDS = (90 * DAY) / SECOND;

const PAGE_POLICY = [
  "default-src 'none'",
  `style-src 'self' 'sha256-${digestOf(REFUSAL_STYLE)}'`,
  `script-src 'self' 'sha256-${digestOf(FIND_BASE_SCRIPT)}'`,
  ...["img-src", "connect-src", "frame-src", "form-action"].map((directive) => `${directive} 'self'`),
  "base-uri 'none'",
  "frame-ancestors 'none'",
].join("; ");

const HEADERS = {
  "Content-Security-Policy": PAGE_POLICY,
  "Cache-Control": "no-store",
  // With `no-referrer`, browsers would send `Origin: null` with the dashboard's own forms.
  "Referrer-Policy": "same-origin",
  "X-Content-Type-Options": "nosniff",
  "X-DNS-Prefetch-Control": "off",
  "Cross-Origin-Resource-Policy": "same-origin",
};

export function isLoopback(name: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(name);
}

export function privatePath(token: string): string {
  return `${derivedFrom(token, "path").slice(0, 24)}/`;
}

export function guard(site: Site): MiddlewareHandler<Env> {
  // The cookie holds a digest, so that no browser stores a lasting token, and the token may have any characters.
  const cookieValue = derivedFrom(site.token, "cookie");
  return async (c, next) => {
    for (const [name, value] of Object.entries(HEADERS)) c.header(name, value);
    const url = new URL(c.req.url);
    if (!isOwnHost(url, c, site))
      return c.html(
        refusalPage(
          "This is not the dashboard’s address",
          "Open the address that jobq web printed. Behind a reverse proxy, set JOBQ_WEB_URL to the public address.",
        ),
        403,
      );
    const isRead = c.req.method === "GET" || c.req.method === "HEAD";
    const origin = c.req.header("Origin");
    if (origin === undefined ? !isRead : origin !== url.origin && origin !== site.publicUrl?.origin)
      return c.html(refusalPage("This request came from another site", "Nothing was changed."), 403);

    const offered = url.searchParams.get("token");
    // An unescaped "+" in a query stands for a space, and a token in base64 may have some.
    const hasToken =
      offered !== null && [offered, offered.replaceAll(" ", "+")].some((text) => isSame(text, site.token));
    if (!hasToken && !isSame(getCookie(c, COOKIE_NAME) ?? "", cookieValue))
      return c.html(
        refusalPage(
          "This dashboard needs its full link",
          "Open the link that ends in ?token=…, or ask whoever started jobq web for it. Unless JOBQ_WEB_TOKEN is set, the link changes at each start.",
          FIND_BASE_SCRIPT,
        ),
        401,
      );
    if (offered !== null && isRead) {
      setCookie(c, COOKIE_NAME, cookieValue, {
        path: site.base,
        httpOnly: true,
        // `Strict` would withhold the cookie from a link in a mail or a chat. No GET changes anything.
        sameSite: "Lax",
        secure:
          site.publicUrl?.protocol === "https:" &&
          (url.hostname === site.publicUrl.hostname || c.req.header("X-Forwarded-Proto") === "https"),
        maxAge: site.isTokenLasting ? COOKIE_MAX_AGE_SECONDS : undefined,
      });
      url.searchParams.delete("token");
      return c.redirect(site.base + url.pathname.split("/").at(-1) + url.search, 303);
    }
    if (!isRead && site.readOnly)
      return c.html(refusalPage("This dashboard is read-only", "Nothing was changed."), 403);
    return next();
  };
}

/** The port is not compared, since an SSH tunnel has one of its own. DNS rebinding forges only the name. */
function isOwnHost({ hostname }: URL, c: WebContext, { hostNames, publicUrl }: Site): boolean {
  const address = c.env.incoming.socket.localAddress?.replace(/^::ffff:/, "");
  return isLoopback(hostname) || [...hostNames, publicUrl?.hostname, address, `[${address}]`].includes(hostname);
}

function derivedFrom(token: string, purpose: "path" | "cookie"): string {
  return createHmac("sha256", token).update(purpose).digest("hex");
}

function isSame(offered: string, secret: string): boolean {
  return timingSafeEqual(Buffer.from(digestOf(offered)), Buffer.from(digestOf(secret)));
}

function digestOf(text: string): string {
  return createHash("sha256").update(text).digest("base64");
}
