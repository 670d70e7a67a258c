export type { ByteSource } from "./codec/json/source.js";
export { decodePayload, encodePayload } from "./codec/payload.js";
export type {
  AttachmentData,
  AttachmentView,
  MailData,
  MailFields,
  MailTemplate,
  MailView,
  SmtpPeer,
} from "./mail/index.js";
export { type Block, type BlockReason, type BlockRow, type BlockStore, whyBlocked } from "./model/blocks.js";
export type { Capabilities } from "./model/capabilities.js";
export type * from "./model/driver.js";
export type { FoundQueue, Risk } from "./model/driver.js";
export type { Delivery, DeliveryInfo, DeliveryState, HistoryEntry, KeptKey, Receipt } from "./model/history.js";
export { type ReportedState, reportedIn, wentOut } from "./model/history.js";
export type { ChainPlace, TimelineEvent } from "./model/job.js";
export {
  dueAt,
  isBulkQueue,
  isReturned,
  type JobRecord,
  type JobState,
  keyOf,
  restingState,
  revived,
  taskKey,
} from "./model/job.js";
export type { Handler, TaskContext } from "./model/task.js";
export type { BatchOptions } from "./queue/add/batch.js";
export type { CommandOptions } from "./queue/add/command.js";
export type { AddOptions, AddResult, Replacing, StoreResult } from "./queue/add/draft.js";
export { type ListenSmtpOptions, listenSmtp } from "./queue/add/listen.js";
export type { MergeOptions, MergeResult } from "./queue/add/merge.js";
export type { SendmailOptions, SmtpOptions } from "./queue/add/sendmail.js";
export type { BackupResult } from "./queue/backup/backup.js";
export type { BlockList, BlockOptions, BlockResult } from "./queue/blocks/block-list.js";
export { type ListenHttpOptions, listenHttp } from "./queue/blocks/listen.js";
export type { Subscription } from "./queue/blocks/tokens.js";
export type { BounceOptions, BounceResult, ReportedRecipient } from "./queue/bounces/bounces.js";
export type { BounceSource } from "./queue/bounces/sources.js";
export type { KillOptions, KillResult } from "./queue/control/kill.js";
export type { RunningAt } from "./queue/control/standing.js";
export type { AwaitedJob, WaitOptions, WaitResult } from "./queue/control/wait.js";
export type { Finding } from "./queue/doctor/finding.js";
export type { ForgetOptions, ForgetResult } from "./queue/forget/forget.js";
export { Job } from "./queue/job.js";
export { JobQueue, type JobQueueOptions } from "./queue/job-queue.js";
export type { Chain, ChainStep, StepState } from "./queue/jobs/chain.js";
export { type Successor, successorsOf } from "./queue/jobs/corrections.js";
export type { EditOutcome, JobChanges } from "./queue/jobs/edit.js";
export type { Filters } from "./queue/jobs/filter.js";
export type { JobQuery } from "./queue/jobs/find.js";
export type { StoredJob } from "./queue/jobs/forecast.js";
export type { FoundEntry, HistoryQuery } from "./queue/jobs/history.js";
export type { FoundJob, JobDetails, RecipientMail } from "./queue/jobs/look-up.js";
export type { EditResult, FlushResult, RemoveResult, RetryResult } from "./queue/jobs/remove-retry.js";
export { isHopeless } from "./queue/jobs/remove-retry.js";
export type { ResendOptions } from "./queue/kept/resend.js";
export { LiveQueue } from "./queue/live-queue.js";
export type { FollowQuery, LogPage, LogPart, LogQuery } from "./queue/logs/log.js";
export { type MailingRecipient, type MailingReport, mailingCsv, recipientsMatching } from "./queue/mailings/report.js";
export type { Mailing, MailingState } from "./queue/mailings/summary.js";
export type { MoveOptions, MoveResult, StayReason } from "./queue/move/move.js";
export { type ConnectionOptions, QueueManager, type QueueManagerOptions } from "./queue/queue-manager.js";
export type { QueueInfo, QueueReader } from "./queue/queue-reader.js";
export type { JobEvent, Outdated, QueueEvents, ScheduleEvent } from "./queue/run/events.js";
export type { RunOptions } from "./queue/run/execute.js";
export type { CrontabImport, CrontabLine } from "./queue/schedules/import.js";
export type { Schedule } from "./queue/schedules/overview.js";
export type { ScheduleRun } from "./queue/schedules/runs.js";
export type { AccountStatus } from "./queue/status/accounts.js";
export type { Conditions, Pause, PauseResult } from "./queue/status/conditions.js";
export type { HealthCode, HealthCondition, Severity } from "./queue/status/health.js";
export type { ForecastJob, RateWait } from "./queue/status/rate-waits.js";
export type { ActivityQuery, CheckResult, Hour, Retries, Status, StatusQuery } from "./queue/status/status.js";
export type { Stranded } from "./queue/status/stranded.js";
export type { ConnectorFactory } from "./queue/wiring/connection.js";
export type { HandlerOptions, Handlers } from "./queue/wiring/tasks.js";
export type { AdHocCommand } from "./tasks/command/ad-hoc.js";
export type { Duration } from "./util/duration.js";
export {
  DamagedQueueError,
  type ErrorCode,
  InputError,
  isJobqError,
  JobFailedError,
  JobqError,
  SettingsError,
  StorageError,
  UnavailableError,
  UnsupportedError,
  UsageError,
} from "./util/errors.js";
export type { Listening } from "./util/listen.js";
export type { HoldNote } from "./worker/notes.js";
export { wasKilled } from "./worker/orders.js";
export type { RunResult } from "./worker/run.js";
