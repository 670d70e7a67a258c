import type { Scope } from "../jobs/connection/scope.js";
import { findJobs } from "../jobs/find/find.js";
import { type Account, destinationOf } from "../mail/index.js";
import { DEFAULT_ACCOUNT } from "../model/account.js";
import { EMAIL_TASK } from "../model/built-in-tasks.js";
import type { RateLimit } from "../model/policy.js";
import type { MailConnection } from "./connection.js";

/** One mail account, without its secrets. It has one of `relay`, `saveTo` and `fault`. */
export interface AccountStatus {
  name: string;
  /** The name under which its holds are reported, such as `Send Email (news)`. */
  task: string;
  /** Host and port. */
  relay?: string;
  /** The folder in which its mail is saved instead of being sent. */
  saveTo?: string;
  /** Why it cannot send. */
  fault?: string;
  rateLimit?: RateLimit;
  concurrency?: number;
  /** Its mails that have not finished. Counted only in a home with named accounts, where waiting jobs can be listed. */
  waiting?: number;
}

/** The default account comes first. An account that does not exist is listed while mail waits for it. */
export async function readAccountStatus({ tasks }: MailConnection, scope: Scope): Promise<AccountStatus[]> {
  const { accounts } = tasks;
  const rows = new Map(accounts.all.toReversed().map((account) => [account.name, accountStatusOf(account)]));
  const statuses = [...new Set(accounts.all.map(({ name }) => rows.get(name) as AccountStatus))];
  if (accounts.all.length === 1) return statuses;
  const waiting = new Map<string, number>();
  const mails = findJobs(scope, { task: EMAIL_TASK, state: ["running", "pending", "delayed"] });
  for await (const { job } of mails) {
    const name = accounts.nameFor(job);
    if (!rows.has(name) && !waiting.has(name)) {
      const task = accounts.task.route?.(job).name ?? EMAIL_TASK;
      statuses.push({ name, task, fault: accounts.whyMissing(name)?.message ?? "its settings cannot be read" });
    }
    waiting.set(name, (waiting.get(name) ?? 0) + 1);
  }
  return mails.isComplete
    ? statuses.map((status) => ({ ...status, waiting: waiting.get(status.name) ?? 0 }))
    : statuses;
}

/** Whether a report should mention the account. A home with only a working default account needs no mention of it. */
export function isNotable({ name, saveTo, waiting }: AccountStatus, all: readonly AccountStatus[]): boolean {
  return saveTo !== undefined || (all.length > 1 && (name !== DEFAULT_ACCOUNT || waiting !== 0 || !all[0]?.fault));
}

export function accountStatusOf({ name, task, envFile, variables = {}, fault }: Account): AccountStatus {
  const { rateLimit, concurrency } = task.policy;
  const destination = fault ? { fault: fault.message } : destinationOf({ variables, envFile });
  return { name, task: task.name, ...destination, rateLimit, concurrency };
}
