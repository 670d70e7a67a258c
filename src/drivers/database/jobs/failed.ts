// A failed job is a row of a table like Laravel's failed_jobs. Where that is shared, `connection` tells jobq's rows apart.
import { randomUUID } from "node:crypto";
import { decodePayload } from "../../../codec/payload.js";
import { formatJobId, type JobRecord, lastError } from "../../../model/job.js";
import { unlessThrows } from "../../../util/errors.js";
import { isObject } from "../../../util/objects.js";
import { isoTime } from "../../../util/time.js";
import { type Sql, sql } from "../sql.js";
import type { SqlStore } from "../store.js";
import { payloadOf } from "./rows.js";

export const FAILED_COLUMNS = "uuid, connection, queue, payload, exception, failed_at";

export interface FailedRow {
  id: number;
  payload: string;
  exception: string;
}

export function isOwnFailure({ names }: SqlStore): Sql {
  return sql`connection = ${connectionMark(names.jobs)}`;
}

export function insertFailed(store: SqlStore, jobs: readonly JobRecord[]): Sql[] {
  const rows = jobs.map((job) => {
    const { id, createdAt, failedAt = Date.now(), attempts, errors } = job;
    // The fields that the payload lacks. A malformed payload is kept as it came, so it lacks them all.
    const fields = job.taskName === "" ? { id, createdAt, failedAt, attempts, errors } : { id, failedAt };
    const exception = store.json({ error: lastError(job), format: 1, fields });
    const time = isoTime(failedAt).slice(0, 19).replace("T", " ");
    return sql`(${randomUUID()}, ${connectionMark(store.names.jobs)}, ${job.queue}, ${payloadOf(store, job)}, ${exception}, ${time})`;
  });
  return store.insertRows("failed", FAILED_COLUMNS, rows);
}

export function readFailedRow(row: FailedRow, queue: string): JobRecord {
  const job = decodePayload(row.payload, { id: formatJobId(0, row.id), queue, createdAt: 0 });
  // A row whose `exception` was edited is still a failed job.
  const fields: unknown = unlessThrows(() => JSON.parse(row.exception).fields);
  return { ...job, failedAt: job.createdAt, ...(isObject(fields) && fields) };
}

function connectionMark(table: string): string {
  return `jobq:${table}`;
}
