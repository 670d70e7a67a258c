import assert from "node:assert/strict";
import fc from "fast-check";
import { formatEntry, readEntry } from "../../../src/codec/entry.js";
import { decodePayload, encodePayload } from "../../../src/codec/payload.js";
import { jsonText, mangling, objectOf, someFields } from "./inputs.js";

export const DEFAULTS = { id: "given", queue: "default", createdAt: 1_800_000_000_000 };
const LARAVELS = ["job", "data", "id", "uuid", "displayName", "attempts", "maxTries", "backoff", "timeout", "other"];
const OWN = ["id", "createdAt", "availableAt", "retryAt", "expiresAt", "key", "errors", "output", "progress"];

export const payload = fc
  .tuple(jsonText, someFields(LARAVELS), someFields(OWN))
  .map(([data, fields, own]) => objectOf([["job", '"Task"'], ["data", data], ...fields, ["jobq", objectOf(own)]]));

const mangled = fc.tuple(payload, mangling).map(([text, mangle]) => mangle(Buffer.from(text)).toString());

/** As a driver stores it, where -0 is 0 and a field with no value is absent. */
export const stored = (job: object) => JSON.parse(JSON.stringify(job));

export const PAYLOAD_PROPERTIES = {
  "a payload's data and unknown fields come out byte for byte, however it is spaced": fc.property(
    fc.tuple(jsonText, jsonText, fc.constantFrom("", " ", "\r\n\t")),
    ([data, other, gap]) => {
      const text = ["{", '"other"', ":", other, ",", '"data"', ":", data, ",", '"job"', ":", '"Task"', "}"].join(gap);
      const job = decodePayload(encodePayload(decodePayload(text, DEFAULTS)), DEFAULTS);
      assert.deepEqual([job.taskName, job.data, job.extra], ["Task", data, [["other", other]]]);
    },
  ),

  "any text is a job that can be put back and backed up, or a failed one that keeps the text": fc.property(
    fc.oneof(payload, mangled, jsonText),
    (text) => {
      const job = decodePayload(text, DEFAULTS);
      if (job.failedAt !== undefined) return assert.equal(encodePayload(job), text);
      assert.deepEqual(JSON.parse(job.data), JSON.parse(text).data);
      assert.deepEqual(stored(decodePayload(encodePayload(job), DEFAULTS)), stored(job));
      const entry = formatEntry(job, "pending");
      assert.equal(readEntry(entry, JSON.parse(entry), DEFAULTS).data, job.data);
    },
  ),
};
