// A mail's data with the contents of its attachments taken out. In place of a content stands a reference,
// `{"sha256": "…"}`, which is all that the data ever says of where the bytes are. Everything else in the text stays
// as it is, so putting the contents back gives the very same data. Where the mail's own data looks like a reference,
// one letter of it is stored as a JSON escape.

import type { JobRecord } from "../model/job.js";
import { taskKey } from "../model/task-name.js";
import type { Bytes } from "../util/bytes.js";

/** The bytes of an attachment, which need not be in memory until they are read. */
export interface AttachmentSource {
  readonly size: number;
  read(): Bytes;
}

/** By digest. */
export type AttachmentSources = Map<string, AttachmentSource>;

/** A content of fewer bytes stays in its job, since a reference would save little. */
export const SMALLEST_DETACHED = 256;

const MAIL_TASK = "send email";
const CONTENT = '"content":';
const REFERENCE_START = `${CONTENT}{"sha256":"`;
const REFERENCES = /"content":\{"sha256":"([0-9a-f]{64})"\}/g;
const ESCAPED_START = `${CONTENT}{"\\u0073ha256":"`;

/** The digests that a job refers to. An entry that could not be read as a job keeps its references too. */
export function referencesOf({ taskName, data }: JobRecord): string[] {
  if ((taskName !== "" && taskKey(taskName) !== MAIL_TASK) || !data.includes(REFERENCE_START)) return [];
  return digestsIn(data);
}

/** The digests of all that looks like a reference in this text. */
export function digestsIn(text: string): string[] {
  return Array.from(text.matchAll(REFERENCES), ([, digest]) => digest as string);
}

/** The references that stand for the mail's attachments. Any other may be the mail's own data. */
export function attachedDigests({ data }: JobRecord): string[] {
  const attachments: unknown = JSON.parse(data)?.attachments;
  return Array.isArray(attachments) ? attachments.flatMap((attachment) => attachment?.content?.sha256 ?? []) : [];
}

/** Takes out each content, and hands it to `keep`, which gives its digest. Base64 that would not come back the same stays in. */
export function detach(given: JobRecord, keep: (bytes: Bytes, base64: string) => string): JobRecord {
  const job = escapeOwnData(given);
  const { data } = job;
  if (data.length < SMALLEST_DETACHED || taskKey(job.taskName) !== MAIL_TASK) return job;
  let lean = "";
  let from = 0;
  for (let at = data.indexOf(`${CONTENT}"`); at !== -1; at = data.indexOf(`${CONTENT}"`, at + 1)) {
    const start = at + CONTENT.length + 1;
    const base64 = data.slice(start, data.indexOf('"', start));
    const bytes = Buffer.from(base64, "base64");
    if (bytes.length < SMALLEST_DETACHED || bytes.toString("base64") !== base64) continue;
    lean += `${data.slice(from, at)}${REFERENCE_START}${keep(bytes, base64)}"}`;
    from = start + base64.length + 1;
  }
  // A slice of a string keeps the whole of that string in memory, and a clone does not.
  return from === 0 ? job : structuredClone({ ...job, data: lean + data.slice(from) });
}

function escapeOwnData(job: JobRecord): JobRecord {
  if (referencesOf(job).length === 0) return job;
  const attached = attachedDigests(job);
  const data = job.data.replace(REFERENCES, (text, digest: string) =>
    attached.includes(digest) ? text : text.replace(REFERENCE_START, ESCAPED_START),
  );
  return { ...job, data };
}

/** The last step for a job that leaves the store. */
export function unescapeOwnData(job: JobRecord): JobRecord {
  return job.data.includes(ESCAPED_START) ? { ...job, data: job.data.replaceAll(ESCAPED_START, REFERENCE_START) } : job;
}

/** Puts back each content for which `base64Of` gives text. */
export function reattach(job: JobRecord, base64Of: (digest: string) => string | undefined): JobRecord {
  if (referencesOf(job).length === 0) return job;
  const data = job.data.replace(REFERENCES, (reference, digest: string) => {
    const base64 = base64Of(digest);
    return base64 === undefined ? reference : `${CONTENT}"${base64}"`;
  });
  return { ...job, data };
}

/** Puts back the contents of a job that is not stored yet. */
export function reattachFrom(sources: ReadonlyMap<string, AttachmentSource> | undefined, job: JobRecord): JobRecord {
  return reattach(job, (digest) => sources?.get(digest)?.read().toString("base64"));
}
