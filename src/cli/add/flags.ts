import type { AddOptions } from "../../queue/add/draft.js";

export interface MailFlags {
  to?: string[];
  email?: string[];
  cc?: string[];
  bcc?: string[];
  replyTo?: string[];
  from?: string;
  subject?: string;
  message?: string;
  messageFile?: string;
  text?: string;
  textFile?: string;
  header?: string[];
  attach?: string[];
  inline?: string[];
}

export interface AddFlags extends AddOptions, MailFlags {
  task?: string;
  data?: string;
  raw?: string;
  batch?: string;
  csv?: string;
  encoding?: string;
  dryRun?: boolean;
  json?: boolean;
}
