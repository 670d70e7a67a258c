// The one list of what is amiss with a queue. `status`, its check, Prometheus, the doctor, notices and the dashboard
// only present it. Times are Unix milliseconds.

import { chosenConnection, suggest } from "../../config/chosen-queue.js";
import type { SettingsFault } from "../../config/faults.js";
import type { ReportedRemoval } from "../../drivers/file/edits/removal.js";
import { exactName } from "../../jobs/connection/queues.js";
import { isUnderWay } from "../../jobs/find/chain.js";
import type { RateWait } from "../../jobs/find/rate-waits.js";
import { type Conditions, type Pause, queueInWords, runsHaveStopped } from "../../jobs/state/conditions.js";
import { describeMove } from "../../jobs/state/move-note.js";
import { type Account, destinationOf } from "../../mail/index.js";
import { EMAIL_TASK } from "../../model/built-in-tasks.js";
import { isBulkQueue, taskKey } from "../../model/job.js";
import type { MailboxNote } from "../../outbox/bounces/note.js";
import type { MailConnection } from "../../outbox/connection.js";
import type { Schedule } from "../../schedules/overview.js";
import { lengthOfTime } from "../../util/duration.js";
import { plural, shellWord } from "../../util/text.js";
import { EVERY_QUEUE, type OutageNote, type RunningAttempt } from "../../worker/notes.js";
import { aboutRemoval } from "./removals.js";
import { describeStranded, flagFor, type Stranded } from "./stranded.js";
import { FLOOD, type HeldJobs, isPaced, type Waiting, waitingSince } from "./waiting.js";

/** Work is not being done; something wants a look; or neither. */
const SEVERITIES = ["problem", "warning", "info"] as const;
export type Severity = (typeof SEVERITIES)[number];

export type HealthCode =
  | "no-queue"
  | "not-running"
  | "queue-not-run"
  | "mail-stopped"
  | "mail-needs-setting"
  | "task-held"
  | "setting-wrong"
  | "file-conflict"
  | "jobs-removed"
  | "disk-full"
  | "schedule-wrong"
  | "schedule-overdue"
  | "schedule-skipped"
  | "schedule-differs"
  | "schedule-paused"
  | "paused"
  | "rate-limited"
  | "mail-rate-limited"
  | "behind"
  | "mail-refused"
  | "mail-saved"
  | "mail-flood"
  | "bounces-unread"
  | "retrying"
  | "jobs-failed";

export interface HealthCondition {
  code: HealthCode;
  severity: Severity;
  /** For someone who has never seen a terminal. */
  summary: string;
  /** For the admin. */
  cure: string;
  /** For the admin: the error behind it, such as a relay's reply. */
  reason?: string;
  /** Whether it fails the check. Most conditions do only once they have kept work waiting for `maxAge`. */
  failsCheck: boolean;
  since?: number;
  /** When jobq next tries by itself. */
  until?: number;
  /** What it is about, where that is one task or mail account, one queue, or one schedule. */
  task?: string;
  queue?: string;
  schedule?: string;
}

/** All that the list is made from. */
export interface HealthFacts {
  readonly connection: MailConnection;
  readonly maxAge: number;
  /** How long runs may stay away before they have stopped. */
  readonly silence: number;
  readonly conditions: Conditions;
  readonly waiting: Waiting;
  readonly stranded: readonly Stranded[];
  readonly schedules: readonly Schedule[];
  /** The queue file, if it does not exist. */
  readonly missingFile?: string;
  /** The queue file, if its disk is full. */
  readonly fullFile?: string;
  readonly conflicts: readonly string[];
  readonly removals: readonly ReportedRemoval[];
  /** How many failed jobs are stored; how many jobs failed within `maxAge`, and why the last of those did. */
  readonly failures: { readonly stored: number; readonly recent: number; readonly reason?: string };
  /** The jobs that have been running for a while. */
  readonly longAttempts: readonly RunningAttempt[];
  /** The start of a mail that has been on its way for long, with none sent since. */
  readonly unansweredSince?: number;
  readonly mailboxFailure?: MailboxNote["failure"];
}

const FAULTS: Record<NonNullable<OutageNote["fault"]>, string> = {
  unreachable: "the mail server cannot be reached",
  refused: "the mail server refuses the connection",
  temporary: "the mail server is unavailable",
  login: "the mail server refuses the password",
  loop: "it would go round in a loop",
  account: "the mail server is taking no mail from this account",
  silent: "the mail server does not answer",
  refusals: "the mail server refuses one mail after another",
};

/** A condition that does not say whether it fails the check does not. */
export type Draft = Omit<HealthCondition, "failsCheck"> & { failsCheck?: boolean };

/** The gravest first. Each is worked out alone, so none hides another. */
export function healthOf(facts: HealthFacts): HealthCondition[] {
  const { conditions, waiting, schedules } = facts;
  const drafts = [
    ...aboutRuns(facts),
    ...[...waiting.holds].flatMap(([hold, jobs]) => (hasStartedSince(hold, facts) ? [] : aboutHold(hold, jobs, facts))),
    ...facts.connection.tasks.faults.map(aboutSetting),
    ...aboutMail(facts),
    ...aboutMailbox(facts),
    ...conditions.pauses.map((pause) => aboutPause(pause, facts)),
    ...[...waiting.rateWaits].flatMap(([wait, since]) => aboutRateWait(wait, since, facts) ?? []),
    ...schedules.flatMap((schedule) => [...aboutSchedule(schedule, facts)]),
    ...facts.removals.map((removal) => aboutRemoval(removal, (words) => command(words, facts))),
    ...aboutJobs(facts),
  ];
  return drafts
    .map(({ code, severity, summary, cure, ...rest }) => ({
      code,
      severity,
      summary,
      cure,
      failsCheck: false,
      ...rest,
    }))
    .sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity));
}

/** A condition in one line, for a log or a monitor. */
export function inOneLine({ summary, reason }: Draft): string {
  return reason === undefined ? summary : `${summary} (${reason})`;
}

export function notRunning(lastRunAt: number | undefined): string {
  const last = lastRunAt === undefined ? "it has not been run yet" : `the last run was ${waited(lastRunAt)} ago`;
  return `Nothing is running the queue: ${last}`;
}

/** Whether this is the mail task, or one of its accounts. */
function isMailRoute(task: string): boolean {
  return taskKey(task).replace(/ \(.*\)$/, "") === taskKey(EMAIL_TASK);
}

function* aboutRuns(facts: HealthFacts): Generator<Draft> {
  const { connection, conditions, waiting, maxAge, silence, missingFile } = facts;
  const { lastRunAt } = conditions;
  if (!connection.capabilities.storesJobs) return;
  // A monitor that is pointed at a queue which was never made would otherwise pass for ever.
  if (missingFile !== undefined && lastRunAt === undefined) {
    const cure = `"jobq add" queues a job. To have jobs run: ${command("cron --install", facts)}`;
    const reason = `there is no queue at ${missingFile}`;
    yield {
      code: "no-queue",
      severity: "info",
      summary: "Nothing has been queued yet",
      reason,
      cure,
      failsCheck: true,
    };
    return;
  }
  const hasStopped = runsHaveStopped(conditions, silence);
  if (hasStopped) {
    const dueSince = Math.min(...waiting.queues.map(({ since }) => since));
    const since = lastRunAt ?? dueSince;
    yield {
      code: "not-running",
      // A new queue's first run may still be on its way.
      severity: since === Infinity ? "info" : since < Date.now() - silence ? "problem" : "warning",
      summary: notRunning(lastRunAt),
      cure: `Jobs are kept, and "jobq cron --install" sets up runs. To find out what is wrong: ${command("doctor", facts)}`,
      failsCheck: isOverdue(dueSince, facts) || (lastRunAt !== undefined && runsHaveStopped(conditions, maxAge)),
      since: lastRunAt,
    };
  }
  for (const count of facts.stranded) yield aboutUnrun(count, waitingSince(count, count.lastRunAt ?? 0), facts);
  for (const own of hasStopped ? [] : waiting.queues) {
    const { count, unexplainedSince: since } = own;
    if (runsHaveStopped(own, maxAge)) {
      if (count.pending + count.delayed > 0) yield aboutUnrun({ ...count, lastRunAt: own.lastRunAt }, own.since, facts);
    } else if (own.pauses.length === 0 && isOverdue(since, facts)) {
      const summary = `Runs are behind: a job in "${count.queue}" has waited ${waited(since)} for its turn`;
      const cure = `They catch up by themselves. If this lasts, see what keeps them busy: ${command("list --state running", facts)}`;
      yield { code: "behind", severity: "warning", summary, cure, failsCheck: true, since, queue: count.queue };
    }
  }
}

function aboutUnrun(count: Stranded, since: number, facts: HealthFacts): Draft {
  const failsCheck = isOverdue(since, facts);
  return {
    code: "queue-not-run",
    // A queue that has been run before may just be run seldom.
    severity: failsCheck || count.lastRunAt === undefined ? "problem" : "warning",
    summary: describeStranded(count),
    cure: `Run them, and from cron too if more will come: ${command(`run ${flagFor([count], facts.connection)}`, facts)}`,
    failsCheck,
    since: since > 0 && since < Infinity ? since : undefined,
    queue: count.queue,
  };
}

/** A hold is lifted only when a job ends, but a task that could not start is mended once one of its jobs is at work. */
function hasStartedSince({ task, since }: OutageNote, { longAttempts }: HealthFacts): boolean {
  const isOwn = ({ taskName, startedAt }: RunningAttempt): boolean =>
    taskKey(taskName) === taskKey(task) && startedAt > since;
  return !isMailRoute(task) && longAttempts.some(isOwn);
}

function aboutHold(hold: OutageNote, jobs: HeldJobs, facts: HealthFacts): Draft {
  const { task, queue, scope, cause, fault = scope === "queue" ? "refusals" : undefined, reason, until = 0 } = hold;
  // A note that outlived its jobs says nothing of the time in which none waited.
  const since = Math.max(hold.since, jobs.availableAt);
  const isResting = until > Date.now();
  const advice = hold.advice.replace(/[^.!]$/, "$&.");
  const condition = {
    severity: "problem",
    reason,
    cure: isResting || scope === "queue" ? `${advice} To try again at once: ${command("flush", facts)}` : hold.advice,
    // A loop never passes by itself.
    failsCheck: fault === "loop" || isOverdue(Math.min(since, jobs.since), facts),
    since,
    until: isResting ? until : undefined,
    task,
    queue,
  } as const;
  if (!isMailRoute(task))
    return { ...condition, code: "task-held", summary: `"${task}" jobs are not being done: the task cannot start` };
  if (scope === "job")
    return { ...condition, code: "mail-needs-setting", summary: "Some mail is not going out: it lacks a setting" };
  const why = cause === "settings" ? "a mail setting is missing or wrong" : FAULTS[fault ?? "temporary"];
  return { ...condition, code: "mail-stopped", summary: `${mailInWords(task, queue)} is not going out: ${why}` };
}

export function aboutSetting({ error }: SettingsFault): Draft {
  const summary = "A setting is wrong, and whatever uses it has stopped";
  const cure = error.advice ?? "Correct it.";
  return { code: "setting-wrong", severity: "problem", summary, reason: error.message, cure, failsCheck: true };
}

function* aboutMail(facts: HealthFacts): Generator<Draft> {
  const { waiting, unansweredSince } = facts;
  if (
    unansweredSince !== undefined &&
    ![...waiting.holds.keys()].some(({ task, scope }) => isMailRoute(task) && scope !== "job")
  )
    yield {
      code: "mail-stopped",
      severity: "problem",
      summary: `Mail is not going out: ${FAULTS.silent}`,
      cure: `The run goes on waiting, and tries again by itself. To test the connection: ${command("doctor", facts)}`,
      failsCheck: isOverdue(unansweredSince, facts),
      since: unansweredSince,
      task: EMAIL_TASK,
    };
  const refused = waiting.retrying.get("mail");
  if (refused)
    yield {
      code: "mail-refused",
      severity: "warning",
      summary: `The mail server has not accepted ${plural(refused.jobs, "mail")}, which will be tried again`,
      reason: refused.latest.message,
      cure: `"jobq list" shows each reply. To try again at once: ${command("flush", facts)}`,
      since: refused.since,
    };
  for (const account of facts.connection.tasks.accounts.all) yield* aboutSaving(account);
  for (const [address, mails] of waiting.soleRecipients) {
    if (mails < FLOOD) continue;
    const summary = `At least ${plural(mails, "mail")} are waiting for one recipient, ${address}`;
    const cure = `If a script has run away, stop it, and then remove them: ${command(`remove --to ${shellWord(address)}`, facts)}`;
    yield { code: "mail-flood", severity: "warning", summary, cure };
  }
}

/** One failed reading may be chance, so it is only a warning until it has lasted. */
function* aboutMailbox(facts: HealthFacts): Generator<Draft> {
  if (!facts.mailboxFailure) return;
  const { since, reason, advice = "" } = facts.mailboxFailure;
  const failsCheck = isOverdue(since, facts);
  yield {
    code: "bounces-unread",
    severity: failsCheck ? "problem" : "warning",
    summary: "Bounces and requests to unsubscribe are not being noticed: their mailbox cannot be read",
    reason,
    cure: `${advice.replace(/[^.!]$/, "$&.")} To try again at once: ${command("bounces --mailbox", facts)}`.trim(),
    failsCheck,
    since,
  };
}

/** Mail that is only saved is right on a laptop and wrong on a server, so it is a warning. */
export function* aboutSaving({ task, envFile, variables = {} }: Account): Generator<Draft> {
  const { saveTo } = destinationOf({ variables, envFile });
  if (saveTo === undefined) return;
  yield {
    code: "mail-saved",
    severity: "warning",
    summary: `${mailInWords(task.name)} is not sent: it is only saved to a folder`,
    reason: `SMTP_SAVE_TO is ${saveTo}`,
    cure: `To send it, replace SMTP_SAVE_TO with SMTP_HOST in ${envFile}`,
    task: task.name,
  };
}

/** Someone asked for a pause, so it is only a warning. */
function aboutPause({ queue, since, move }: Pause, facts: HealthFacts): Draft {
  const flag = queue === EVERY_QUEUE ? "" : ` --queue ${shellWord(exactName(queue, facts.connection))}`;
  return {
    code: "paused",
    severity: "warning",
    summary: `Work is paused in ${queueInWords(queue)}`,
    cure: move ? describeMove(move) : `The jobs are kept. To run them: ${command(`resume${flag}`, facts)}`,
    failsCheck: facts.waiting.queues.some(
      (own) => [EVERY_QUEUE, own.count.queue].includes(queue) && isOverdue(own.since, facts),
    ),
    since,
    queue,
  };
}

function aboutRateWait(wait: RateWait, since: number, facts: HealthFacts): Draft | undefined {
  const { task, queue, until } = wait;
  const failsCheck = !isPaced(wait) && isOverdue(since, facts);
  const isFull = until > Date.now();
  if (!isFull && !failsCheck) return undefined;
  const who = isMailRoute(task) ? `${mailInWords(task, queue)} is` : `"${task}" jobs are`;
  const time = new Date(until).toTimeString().slice(0, 5);
  const end = isFull ? `until ${time}, in ${lengthOfTime(until - Date.now())}` : "for the next run";
  return {
    code: isMailRoute(task) ? "mail-rate-limited" : "rate-limited",
    severity: isPaced(wait) ? "info" : "warning",
    summary: `${who} waiting ${end}: the rate limit has been reached`,
    cure: `Work goes on by itself. To go faster, raise "rateLimit" in ${facts.connection.settings.configPath}`,
    failsCheck,
    until: isFull ? until : undefined,
    task,
    queue,
  };
}

function* aboutSchedule(schedule: Schedule, facts: HealthFacts): Generator<Draft> {
  const { name, error, nextAt = Infinity, skips, last, disagreement, pausedAt } = schedule;
  const subject = `The schedule "${name}"`;
  const problem = { severity: "problem", schedule: name } as const;
  if (error) {
    const summary = `${subject} does not run: its settings are wrong`;
    const cure = error.advice ?? "Correct it in config.json.";
    yield { ...problem, code: "schedule-wrong", summary, reason: error.message, cure, failsCheck: true };
  }
  if (nextAt < Date.now() - Math.min(facts.silence, facts.maxAge)) {
    const summary = `${subject} is overdue by ${waited(nextAt)}: no run has added its job`;
    const cure = `See that cron starts a run: ${command("cron --install", facts)}`;
    yield { ...problem, code: "schedule-overdue", summary, cure, failsCheck: isOverdue(nextAt, facts), since: nextAt };
  }
  const blocker = last?.chain && isUnderWay(last.chain.current) ? last.id : undefined;
  if (skips && (skips.isMissed || blocker)) {
    const { since, count, isMissed } = skips;
    const why = isMissed ? "no run came in time" : "its last job has not finished";
    yield {
      code: "schedule-skipped",
      severity: count > 1 ? "problem" : "warning",
      summary: `${subject} ${count > 1 ? "keeps being" : "was"} skipped: ${why}`,
      cure: isMissed
        ? 'Run the queue more often, or let the schedule "catchUp".'
        : `To see why: ${command(`show ${blocker}`, facts)}`,
      failsCheck: count > 1 && isOverdue(since, facts),
      since,
      schedule: name,
    };
  }
  if (disagreement) {
    const [inForce, ...others] = [disagreement.inForce, ...disagreement.others].map(
      ({ home, timing }) => `"${timing}" from ${home}`,
    );
    yield {
      code: "schedule-differs",
      severity: "warning",
      summary: `${subject} is set up differently on different machines, and only the latest version runs`,
      reason: `in force is ${inForce}, and not ${others.join(" or ")}`,
      cure: 'Give it the same definition, with a "timezone", in the config.json of each.',
      schedule: name,
    };
  }
  if (pausedAt !== undefined) {
    const cure = `To go on with it: ${command(`resume --schedule ${shellWord(name)}`, facts)}`;
    yield {
      code: "schedule-paused",
      severity: "info",
      summary: `${subject} is paused`,
      cure,
      since: pausedAt,
      schedule: name,
    };
  }
}

function* aboutJobs(facts: HealthFacts): Generator<Draft> {
  const { fullFile, conflicts, waiting, failures, maxAge } = facts;
  if (fullFile !== undefined) {
    const summary = "The disk is full, which stops jobs from being added and run";
    const cure = `Free some space on the disk that holds ${fullFile}. The jobs are kept, and runs then go on by themselves.`;
    yield { code: "disk-full", severity: "problem", summary, cure, failsCheck: true };
  }
  for (const reason of conflicts) {
    const summary = "Some jobs may be missing: the queue's file was changed by something other than jobq";
    const cure = `To see what the queue has now: ${command("list", facts)}`;
    yield { code: "file-conflict", severity: "warning", summary, reason, cure, failsCheck: true };
  }
  const retrying = waiting.retrying.get("other");
  if (retrying)
    yield {
      code: "retrying",
      severity: "warning",
      summary: `${plural(retrying.jobs, "job")} did not succeed, and will be tried again`,
      reason: retrying.latest.message,
      cure: `To see why: ${command("list --state delayed", facts)}`,
      since: retrying.since,
    };
  const { stored, recent, reason } = failures;
  if (stored + recent === 0) return;
  const lately = `${plural(recent, "job")} failed in the last ${lengthOfTime(maxAge)}`;
  const undecided = `${plural(stored, "failed job")} ${stored === 1 ? "needs" : "need"} a decision`;
  const rest = stored === 0 ? ", and none is left to decide on" : stored === recent ? "" : `, and ${undecided}`;
  yield {
    code: "jobs-failed",
    severity: stored > 0 ? "warning" : "info",
    summary: recent === 0 ? undecided : lately + rest,
    reason,
    cure:
      stored > 0
        ? `A failed job stays until it is retried or removed. To see why: ${command("list --state failed", facts)}`
        : `Nothing needs doing. To see what failed: ${command("history --state failed", facts)}`,
    failsCheck: recent > 0,
  };
}

/** Such as `Mail`, or `Bulk mail of the account "news"`. */
function mailInWords(task: string, queue = ""): string {
  const account = /\((.*)\)$/.exec(task)?.[1];
  return `${isBulkQueue(queue) ? "Bulk mail" : "Mail"}${account === undefined ? "" : ` of the account "${account}"`}`;
}

function isOverdue(since: number, { maxAge }: HealthFacts): boolean {
  return since < Date.now() - maxAge;
}

function waited(since: number): string {
  return lengthOfTime(Math.max(0, Date.now() - since));
}

function command(words: string, { connection: { settings, config } }: HealthFacts): string {
  return suggest(words, chosenConnection(settings, config.name));
}
