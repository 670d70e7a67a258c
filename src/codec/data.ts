// A job's data as the JSON text that is stored.
import { isMailTask } from "../model/built-in-tasks.js";
import { isObject } from "../util/objects.js";
import { compact } from "./json/scan.js";
import { parseJson } from "./json/syntax.js";
import { stringifyData } from "./json/values.js";

export function dataAsJson(taskName: string, data: unknown): string {
  return stringifyData(isMailTask(taskName) ? withAttachmentsEncoded(data) : data);
}

/** The text on one line, digit for digit. Throws an InputError unless it is JSON. */
export function checkedJson(json: string): string {
  parseJson(json);
  return compact(json);
}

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
