import type { Connection } from "../jobs/connection/connection.js";
import type { KnownTasks } from "../jobs/connection/known-tasks.js";
import type { MailAccounts } from "../mail/index.js";
import type { KeptMail } from "./kept/folder.js";

export interface TasksWithMail extends KnownTasks {
  readonly accounts: MailAccounts;
  readonly keptMail: KeptMail;
}

/** A connection, for code that also needs the home's mail accounts or its kept mail. */
export type MailConnection = Connection<TasksWithMail>;
