import type { AddOptions } from "../../queue/add/draft.js";

/** These can be repeated. */
export const MAIL_LIST_FLAGS = ["to", "email", "cc", "bcc", "replyTo", "header", "attach", "inline"] as const;
export const MAIL_TEXT_FLAGS = [
  "account",
  "from",
  "bounceTo",
  "subject",
  "message",
  "messageFile",
  "text",
  "textFile",
] as const;

/** These mean nothing without `--csv`. */
export const MERGE_FLAGS = ["encoding", "rows", "where", "exclude", "skipInvalid", "testTo"] as const;

export type MailFlags = Partial<
  Record<(typeof MAIL_LIST_FLAGS)[number], string[]> & Record<(typeof MAIL_TEXT_FLAGS)[number], string>
>;

export interface AddFlags extends AddOptions, MailFlags {
  task?: string;
  /** What follows `--`. */
  command?: string[];
  data?: string;
  raw?: string;
  batch?: string;
  csv?: string;
  encoding?: string;
  replace?: boolean;
  rows?: string;
  where?: string;
  exclude?: string[];
  skipInvalid?: boolean;
  testTo?: string;
  dryRun?: boolean;
  json?: boolean;
  eml?: boolean;
}
