import { isAscii, isUtf8 } from "node:buffer";
import { detectMimeType } from "nodemailer/lib/mime-funcs";
import { markedEncoding } from "../../util/text.js";
import type { Attachment } from "./attachments.js";

/** An attachment's Content-Type, with the parameters that mail clients need. Those that the user gave are kept. */
export function mediaTypeOf({ filename, contentType }: Attachment, bytes: Buffer): string {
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

/** A legacy encoding cannot be told from the bytes, so it gets no label. */
function charsetOf(bytes: Buffer): string | undefined {
  if (markedEncoding(bytes)?.startsWith("utf-16")) return "utf-16";
  return isUtf8(bytes) ? "utf-8" : undefined;
}

/** RFC 6047, 2.4: without the method, a client shows an invitation as a file, with no buttons to answer it. */
function calendarMethod(bytes: Buffer): string | undefined {
  const unfolded = new TextDecoder(markedEncoding(bytes)).decode(bytes).replace(/\r?\n[ \t]/g, "");
  return /^METHOD(?:;[^:\r\n]*)?:([a-z\d-]{1,40})[ \t]*$/im.exec(unfolded)?.[1]?.toUpperCase();
}
