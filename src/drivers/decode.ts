import { isUtf8 } from "node:buffer";
import { decodePayload, type JobDefaults, unreadableJob } from "../codec/payload.js";
import { asFailed, type JobRecord } from "../model/job.js";

/** For a server that stores any bytes: a job never runs on data that was altered to make it text. */
export function decodeBytes(payload: Buffer, defaults: JobDefaults): JobRecord {
  const text = payload.toString();
  if (isUtf8(payload)) return decodePayload(text, defaults);
  return asFailed(unreadableJob(text, defaults), "malformed payload: not valid UTF-8", defaults.createdAt);
}
