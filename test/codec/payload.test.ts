import { expect, test } from "vitest";
import { isSerializedPhp } from "../../src/codec/laravel.js";
import { decodePayload, encodePayload } from "../../src/codec/payload.js";

const DEFAULTS = { id: "fallback", queue: "default", createdAt: 5 };

test("a serialized PHP job is never judged malformed, and is written back as it was", () => {
  const text = JSON.stringify({ job: "Illuminate\\Queue\\CallQueuedHandler@call", maxTries: -1, data: {} });
  const job = decodePayload(text, DEFAULTS);
  expect([isSerializedPhp(job), job.failedAt, encodePayload(job)]).toEqual([true, undefined, text]);
});

test("a job is as old as Laravel says it is", () => {
  expect(decodePayload('{"job": "A", "data": 1, "createdAt": 1700000000}', DEFAULTS).createdAt).toBe(1_700_000_000_000);
});
