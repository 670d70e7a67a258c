import assert from "node:assert/strict";
import { isUtf8 } from "node:buffer";
import fc from "fast-check";
import { formatEntry, readEntry } from "../../../src/codec/entry.js";
import { documentsIn } from "../../../src/codec/json/documents.js";
import { isJobqError } from "../../../src/util/errors.js";
import { jsonText, mangling, objectOf, someFields } from "./inputs.js";
import { DEFAULTS, payload, stored } from "./payload.js";

const FIELDS = [
  ...["id", "taskName", "queue", "state", "attempts", "createdAt", "availableAt", "retryAt", "expiresAt", "failedAt"],
  ...["key", "maxAttempts", "backoff", "timeout", "lastError", "errors", "output", "progress", "original", "other"],
];

const entryOf = (data: string, fields = []) => objectOf([["taskName", '"Task"'], ["taskData", data], ...fields]);
const anyEntry = fc.oneof(
  fc.tuple(jsonText, someFields(FIELDS)).map(([data, fields]) => entryOf(data, fields)),
  payload,
);

const LAYOUTS = [
  (entries: string[]) => `[${entries}]`,
  (entries: string[]) => `[\r\n  ${entries.join(",\r\n  ")}\r\n]\r\n`,
  (entries: string[]) => entries.join("\n"),
  (entries: string[]) => `\n${entries.join("\r\n\r\n")}\r\n`,
];
const ENCODINGS = [
  (text: string) => Buffer.from(text),
  (text: string) => Buffer.from(`\ufeff${text}`),
  (text: string) => Buffer.from(`\ufeff${text}`, "utf16le"),
  (text: string) => Buffer.from(`\ufeff${text}`, "utf16le").swap16(),
];

function readBatch(file: Buffer) {
  return Array.from(documentsIn(file, { lines: true }), ({ text, value }) => readEntry(text, value, DEFAULTS));
}

/** Undefined for a refusal that a user can be shown. Any other error is a fault. */
function unlessRefused<Result>(read: () => Result) {
  try {
    return read();
  } catch (error) {
    if (!isJobqError(error, "BAD_INPUT")) throw error;
  }
}

export const BATCH_PROPERTIES = {
  "a batch gives the same data, byte for byte, in any layout and encoding": fc.property(
    fc.tuple(fc.array(jsonText, { maxLength: 4 }), fc.constantFrom(...LAYOUTS), fc.constantFrom(...ENCODINGS)),
    ([data, layOut, encode]) => {
      const jobs = readBatch(encode(layOut(data.map((json) => entryOf(json)))));
      assert.deepEqual(
        jobs.map((job) => job.data),
        [...data],
      );
    },
  ),

  "a mangled array is refused exactly when JSON.parse refuses it, and otherwise read alike": fc.property(
    fc.tuple(fc.array(anyEntry, { maxLength: 3 }), mangling),
    ([entries, mangle]) => {
      const file = Buffer.concat([Buffer.from("["), mangle(Buffer.from(`${entries.join(",\n")}]`))]);
      let expected: unknown;
      try {
        expected = isUtf8(file) ? JSON.parse(file.toString()) : undefined;
      } catch {}
      const values = unlessRefused(() => Array.from(documentsIn(file, { lines: true }), ({ value }) => value));
      assert.deepEqual(values, expected);
    },
  ),

  "any batch is refused as bad input, or gives jobs that come back the same from a backup": fc.property(
    fc.tuple(fc.array(anyEntry, { maxLength: 2 }), fc.constantFrom(...LAYOUTS), fc.option(mangling, { freq: 2 })),
    ([entries, layOut, mangle]) => {
      const file = Buffer.from(layOut(entries));
      const jobs = unlessRefused(() => readBatch(mangle?.(file) ?? file)) ?? [];
      const backup = jobs.map((job) => formatEntry(job, job.failedAt === undefined ? "pending" : "failed"));
      assert.deepEqual(stored(readBatch(Buffer.from(`[${backup}]`))), stored(jobs));
    },
  ),
};
