import * as base64 from "nodemailer/lib/base64";
import MailComposer, { type MailComposerAttachment } from "nodemailer/lib/mail-composer";
import { encodeWord } from "nodemailer/lib/mime-funcs";
import type MimeNode from "nodemailer/lib/mime-node";
import type { MimeNodeAddress } from "nodemailer/lib/mime-node";
import * as quotedPrintable from "nodemailer/lib/qp";
import type { Mailbox } from "./address.js";
import type { Attachment } from "./attachments.js";
import { bodyOf } from "./body.js";
import { encodeHeader, headerAddress } from "./encode-headers.js";
import type { MessageIdentity } from "./identity.js";
import type { Mail } from "./mail.js";
import { mediaTypeOf } from "./media-type.js";

const LINE_LENGTH = 76;
/** Spam filters mark down a mail that has no To header. */
const UNDISCLOSED = "To: undisclosed-recipients:;";

/** The message as it is sent. `utf8` says whether the relay takes addresses that are not ASCII. */
export async function compose(mail: Mail, from: Mailbox, identity: MessageIdentity, utf8: boolean): Promise<Buffer> {
  const { html, text } = await bodyOf(mail);
  const inHeader = (mailbox: Mailbox): MimeNodeAddress => headerAddress(mailbox, utf8);
  const root = new MailComposer({
    from: inHeader(from),
    to: mail.to.map(inHeader),
    cc: mail.cc.map(inHeader),
    replyTo: mail.replyTo.map(inHeader),
    // Left as it is, text that looks like an encoded word would be decoded by the reader.
    subject: mail.subject.includes("=?") ? encodeWord(mail.subject, "B", 52) : mail.subject,
    messageId: identity.messageId,
    date: identity.date,
    html: html && withContentIds(html, mail.attachments),
    text,
    attachments: mail.attachments.map(attachmentPart),
    disableFileAccess: true,
    disableUrlAccess: true,
  }).compile();
  // A user's Message-ID and Date are in `identity` already.
  const extra = mail.headers.filter(({ key, value }) => value !== "" && !/^(message-id|date)$/i.test(key));
  const lines = extra.map((header) => encodeHeader(header, utf8));
  if (mail.to.length + mail.cc.length === 0) lines.push(UNDISCLOSED);
  const message = [...lines, serialize(root)].join("\r\n");
  return Buffer.from(message.endsWith("\r\n") ? message : `${message}\r\n`);
}

function attachmentPart(attachment: Attachment): MailComposerAttachment {
  const { filename, cid } = attachment;
  const content = Buffer.from(attachment.content, "base64");
  return {
    filename,
    content,
    contentType: mediaTypeOf(attachment, content),
    contentDisposition: cid ? "inline" : "attachment",
    cid: cid && contentId(cid),
  };
}

/** A `cid` is often a file's name, and a Content-ID has no room for its spaces or accents. */
function contentId(cid: string): string {
  return /^[\w.@+=$-]+$/.test(cid) ? cid : Buffer.from(cid).toString("base64url");
}

function withContentIds(html: string, attachments: readonly Attachment[]): string {
  const renamed = attachments.flatMap(({ cid }) => (cid && contentId(cid) !== cid ? [cid] : []));
  // Longest first, as one name may be the start of another.
  renamed.sort((a, b) => b.length - a.length);
  return renamed.reduce((text, cid) => {
    const link = `cid:${contentId(cid)}`;
    return text.replaceAll(`cid:${cid}`, link).replaceAll(`cid:${encodeURI(Buffer.from(cid).toString())}`, link);
  }, html);
}

/** Every part is already in memory, and nodemailer's own chain of streams costs more than the rest of a send. */
function serialize(node: MimeNode): string {
  const head = `${node.buildHeaders()}\r\n\r\n`;
  if (!node.multipart) return head + encodedContent(node);
  const parts = node.childNodes.map((child) => `--${node.boundary}\r\n${serialize(child)}\r\n`);
  return `${head}${parts.join("")}--${node.boundary}--\r\n`;
}

function encodedContent(node: MimeNode): string {
  if (Buffer.isBuffer(node.content)) return base64.wrap(base64.encode(node.content), LINE_LENGTH);
  const text = String(node.content).replace(/\r\n?|\n/g, "\r\n");
  switch (node.getTransferEncoding()) {
    case "base64":
      return base64.wrap(base64.encode(text), LINE_LENGTH);
    case "quoted-printable":
      return quotedPrintable.wrap(quotedPrintable.encode(text), LINE_LENGTH);
    default:
      return text;
  }
}
