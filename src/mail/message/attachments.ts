import { nameField, textField } from "../../codec/fields.js";
import { InputError, withErrorLocation } from "../../util/errors.js";
import { isObject } from "../../util/objects.js";
import { byLines } from "../../util/text.js";
import { refuseNearMisses } from "./near-misses.js";

export interface Attachment {
  readonly filename: string;
  /** Base64. */
  readonly content: string;
  readonly contentType?: string;
  /** Makes it an inline part, which the HTML refers to as `cid:` and this. */
  readonly cid?: string;
}

const ATTACHMENT_FIELDS = ["filename", "content", "contentType", "cid"];
const OTHER_ATTACHMENT_NAMES = { contentid: "cid", mimetype: "contentType" };
const SHAPE_ADVICE = 'An attachment is { "filename", "content" }, with the content in base64; --attach FILE makes one.';
const MEDIA_TYPE = /^[\w.+-]+\/[\w.+-]+ *(;[ -~]*)?$/;

export function readAttachments(attachments: unknown): Attachment[] {
  if (attachments === undefined || attachments === null) return [];
  if (!Array.isArray(attachments)) throw new InputError('"attachments" must be a list', SHAPE_ADVICE);
  return attachments.map((fields, index) => withErrorLocation(`attachment ${index + 1}`, () => readAttachment(fields)));
}

function readAttachment(fields: unknown): Attachment {
  if (!isObject(fields)) throw new InputError("it must be an object", SHAPE_ADVICE);
  const pointer = ["path", "href"].find((name) => name in fields);
  if (pointer)
    throw new InputError(`"${pointer}" is not allowed: a job cannot read a file or fetch a URL`, SHAPE_ADVICE);
  refuseNearMisses(fields, ATTACHMENT_FIELDS, OTHER_ATTACHMENT_NAMES);

  const filename = nameField(fields, "filename");
  if (filename === undefined) throw new InputError('"filename" is missing', SHAPE_ADVICE);
  if (isObject(fields.content) && "sha256" in fields.content)
    throw new InputError('"content" refers to a stored file that this job does not have', SHAPE_ADVICE);
  const content = textField(fields, "content");
  if (content === undefined) throw new InputError('"content" is missing', SHAPE_ADVICE);
  if ((fields.encoding ?? "base64") !== "base64" || !isBase64(content)) {
    throw new InputError('"content" is not base64', SHAPE_ADVICE);
  }
  const contentType = nameField(fields, "contentType");
  if (contentType !== undefined && !MEDIA_TYPE.test(contentType)) {
    throw new InputError('"contentType" must be a media type such as application/pdf');
  }
  return { filename, content, contentType, cid: nameField(fields, "cid") };
}

/** Node decodes anything, skipping what does not fit, so plain text would be sent as garbage. */
export function isBase64(text: string): boolean {
  const digits = byLines(text, (lines) => lines.replace(/[\r\n]/g, ""));
  return (
    digits.length % 4 === 0 && !/[^A-Za-z\d+/]/.test(digits.slice(0, -2)) && /^[A-Za-z\d+/]*=*$/.test(digits.slice(-2))
  );
}
