// A stored or drafted job's mail, for showing. Nothing is sent.
import { loadView, type MailView } from "../../mail/index.js";
import type { JobRecord } from "../../model/job.js";
import type { Connection } from "../wiring/connection.js";

export async function emlOf({ tasks }: Connection, job: JobRecord): Promise<Uint8Array | undefined> {
  const task = tasks.find(job.taskName);
  return (task?.route?.(job) ?? task)?.message?.(job);
}

export async function mailOf(connection: Connection, job: JobRecord): Promise<MailView | undefined> {
  const eml = await emlOf(connection, job);
  return eml && (await loadView()).viewOf(eml);
}
