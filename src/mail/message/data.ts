// The data of a `Send Email` job, as a program gives it.
import { isObject } from "../../util/objects.js";

/** `ada@example.com` or `Ada <ada@example.com>`; several as a list, or separated by commas. */
type Addresses = string | readonly string[];

export interface AttachmentData {
  filename: string;
  /** Bytes, such as a Buffer, or text in base64. */
  content: Uint8Array | string;
  contentType?: string | null;
  /** Makes it an inline part, which the HTML refers to as `cid:` and this. */
  cid?: string | null;
  encoding?: string;
}

/** A field that is null is as good as absent. */
export interface MailFields {
  email?: Addresses | null;
  cc?: Addresses | null;
  bcc?: Addresses | null;
  replyTo?: Addresses | null;
  from?: string | null;
  bounceTo?: string | null;
  subject?: string | null;
  /** HTML, or plain text. */
  message?: string | null;
  text?: string | null;
  headers?: Readonly<Record<string, string>> | null;
  attachments?: readonly AttachmentData[] | null;
  smtpAccount?: string | null;
}

type Recipient = { email: Addresses } | { cc: Addresses } | { bcc: Addresses };
type Composed = { subject: string } & ({ message: string } | { text: string });

/** An application may keep fields of its own beside the mail's, but none that looks like a slip for one of them. */
interface OwnFields extends Partial<Record<"to" | "html" | "body" | "attach" | "attachment" | "reply_to", never>> {
  // biome-ignore lint/suspicious/noExplicitAny: with `unknown`, data whose type is an interface would not compile
  [name: string]: any;
}

export type MailData = MailFields & OwnFields & Recipient & (Composed | { eml: string });

/** JSON would write bytes as a list of numbers. Anything but a mail's attachments is returned as it is. */
export function withAttachmentsEncoded<Data>(data: Data): Data {
  if (!isObject(data) || !Array.isArray(data.attachments)) return data;
  const attachments = data.attachments.map((attachment: unknown) => {
    if (!isObject(attachment) || !ArrayBuffer.isView(attachment.content)) return attachment;
    const { buffer, byteOffset, byteLength } = attachment.content;
    return { ...attachment, content: Buffer.from(buffer, byteOffset, byteLength).toString("base64") };
  });
  return { ...data, attachments };
}
