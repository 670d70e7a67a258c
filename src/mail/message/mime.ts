// The parts of a message, as text. nodemailer encodes the contents and the headers of files. Its own composer is not
// used: every part is already in memory, and that composer's nodes and streams cost more than the rest of a send.

import { isAscii, isUtf8 } from "node:buffer";
import { randomUUID } from "node:crypto";
import * as base64 from "nodemailer/lib/base64";
import { detectMimeType, hasLongerLines, isPlainText } from "nodemailer/lib/mime-funcs";
import MimeNode from "nodemailer/lib/mime-node";
import * as quotedPrintable from "nodemailer/lib/qp";
import { MEGABYTE } from "../../model/limits.js";
import { byLines, markedEncoding } from "../../util/text.js";
import type { Attachment } from "./attachments.js";

const LINE_LENGTH = 76;

/** Headers, an empty line and a body, with CRLF line ends. */
export type Part = string;

export function textPart(subtype: "plain" | "html", content: string): Part {
  const text = byLines(content, (lines) => lines.replace(/\r\n?|\n/g, "\r\n"));
  const part = (encoding: string, body: string): Part =>
    `Content-Type: text/${subtype}; charset=utf-8\r\nContent-Transfer-Encoding: ${encoding}\r\n\r\n${body}`;
  if (isPlainText(content) && !hasLongerLines(content, LINE_LENGTH)) return part("7bit", text);
  return suitsQuotedPrintable(content)
    ? part("quoted-printable", quotedPrintable.wrap(quotedPrintable.encode(text), LINE_LENGTH))
    : part("base64", asBase64(text));
}

export function filePart(attachment: Attachment): Part {
  const { filename, cid } = attachment;
  const content = Buffer.from(attachment.content, "base64");
  // A node with a parent gets none of the headers of a whole message.
  const node = new MimeNode("multipart/mixed").createChild(mediaTypeOf(attachment, content), { filename });
  if (cid) node.setHeader("Content-ID", `<${contentId(cid)}>`);
  node.setHeader("Content-Transfer-Encoding", "base64");
  node.setHeader("Content-Disposition", cid ? "inline" : "attachment");
  return `${node.buildHeaders()}\r\n\r\n${asBase64(content)}`;
}

/** A `cid` is often a file's name, and a Content-ID has no room for its spaces or accents. */
export function contentId(cid: string): string {
  return /^[\w.@+=$-]+$/.test(cid) ? cid : Buffer.from(cid).toString("base64url");
}

/** A single part is returned as it is. The boundary is random, so no content can hold it. */
export function multipart(subtype: "alternative" | "related" | "mixed", parts: readonly Part[]): Part {
  if (parts.length === 1) return parts[0] as Part;
  const boundary = `=_${randomUUID()}`;
  const type = subtype === "related" ? 'related; type="text/html"' : subtype;
  const body = parts.map((part) => `--${boundary}\r\n${part}\r\n`).join("");
  return `Content-Type: multipart/${type};\r\n boundary="${boundary}"\r\n\r\n${body}--${boundary}--\r\n`;
}

/**
 * Whether the text is mostly Latin, and not huge. For any other script quoted-printable is no more legible than base64,
 * and twice as long, and encoding it takes many times the text's size in memory.
 */
export function suitsQuotedPrintable(text: string): boolean {
  if (text.length > MEGABYTE) return false;
  let nonAscii = 0;
  // To count with a pattern would take many times the text's size in memory.
  for (let at = 0; at < text.length; at++) if (text.charCodeAt(at) > 0x7f) nonAscii++;
  return nonAscii < text.length / 2;
}

export function asBase64(content: string | Buffer): string {
  return base64.wrap(base64.encode(content), LINE_LENGTH);
}

/** An attachment's Content-Type, with the parameters that mail clients need. Those that the user gave are kept. */
function mediaTypeOf({ filename, contentType }: Attachment, bytes: Buffer): string {
  const type = contentType ?? detectMimeType(filename);
  // MIME forbids base64 for these two types, and without it the file would not arrive byte for byte.
  if (/^(message|multipart)\//i.test(type)) return "application/octet-stream";
  if (!/^text\//i.test(type)) return type;
  const isCalendar = /^text\/calendar\b/i.test(type);
  const found = {
    charset: isCalendar || !isAscii(bytes) ? charsetOf(bytes) : undefined,
    method: isCalendar ? calendarMethod(bytes) : undefined,
  };
  const added = Object.entries(found).filter(
    ([name, value]) => value && !new RegExp(`;\\s*${name}\\s*=`, "i").test(type),
  );
  return [type.replace(/; *$/, ""), ...added.map(([name, value]) => `${name}=${value}`)].join("; ");
}

/** A legacy encoding cannot be recognised from its bytes, so such a file gets no charset. */
function charsetOf(bytes: Buffer): string | undefined {
  if (markedEncoding(bytes)?.startsWith("utf-16")) return "utf-16";
  return isUtf8(bytes) ? "utf-8" : undefined;
}

/** RFC 6047, 2.4: without the method, a client shows an invitation as a file, with no buttons to answer it. */
function calendarMethod(bytes: Buffer): string | undefined {
  // The method stands among the calendar's own properties, which come first.
  const unfolded = new TextDecoder(markedEncoding(bytes))
    .decode(bytes.subarray(0, MEGABYTE))
    .replace(/\r?\n[ \t]/g, "");
  return /^METHOD(?:;[^:\r\n]*)?:([a-z\d-]{1,40})[ \t]*$/im.exec(unfolded)?.[1]?.toUpperCase();
}
