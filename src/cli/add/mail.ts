import { basename } from "node:path";
import { UsageError } from "../../model/errors.js";
import { MAX_JOB_BYTES } from "../../model/limits.js";
import type { MailFlags } from "./flags.js";
import { readBytes, readText } from "./input.js";

/** The fields of a mail that the flags give. Files are copied in, so a script can delete them straight after. */
export async function mailFields(flags: MailFlags): Promise<Record<string, unknown>> {
  const attachments = [];
  let room = MAX_JOB_BYTES;
  const { attach = [], inline = [] } = flags;
  for (const [index, path] of [...attach, ...inline].entries()) {
    const filename = path === "-" ? "attachment" : basename(path);
    const content = (await readBytes(path)).toString("base64");
    attachments.push({ filename, content, cid: index < attach.length ? undefined : filename });
    room -= content.length;
    // The job's own check refuses it now; reading more would only waste memory.
    if (room < 0) break;
  }
  const fields = {
    email: oneOrMany([...(flags.to ?? []), ...(flags.email ?? [])]),
    cc: oneOrMany(flags.cc),
    bcc: oneOrMany(flags.bcc),
    from: flags.from,
    smtpAccount: flags.account,
    bounceTo: flags.bounceTo,
    replyTo: oneOrMany(flags.replyTo),
    subject: flags.subject,
    message: flags.messageFile === undefined ? flags.message : await readText(flags.messageFile),
    text: flags.textFile === undefined ? flags.text : await readText(flags.textFile),
    headers: flags.header && headersOf(flags.header),
    attachments: attachments.length > 0 ? attachments : undefined,
  };
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined));
}

function oneOrMany(values: string[] = []): string | string[] | undefined {
  return values.length > 1 ? values : values[0];
}

function headersOf(lines: string[]): Record<string, string> {
  const headers = new Map<string, string>();
  for (const line of lines) {
    const [, name, value = ""] = /^([^:]+):\s*(.*)$/s.exec(line) ?? [];
    if (name === undefined)
      throw new UsageError(`--header must be of the form "Name: value", not ${JSON.stringify(line)}`);
    if (headers.has(name.trim()))
      throw new UsageError(`--header gives ${name} twice`, "Put both values in one header.");
    headers.set(name.trim(), value);
  }
  return Object.fromEntries(headers);
}
