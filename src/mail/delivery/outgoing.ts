// A job's mail with the settings filled in. From here on, composed and raw messages are alike.
import type { JobRecord } from "../../model/job.js";
import type { NeedsSetting, Variables } from "../../model/task.js";
import { unlessThrows } from "../../util/errors.js";
import { readMail } from "../data.js";
import { distinct, type Mailbox, readMailbox } from "../message/address.js";
import { compose, identityOf, type MessageIdentity } from "../message/compose.js";
import type { Mail } from "../message/mail.js";
import { type Aliases, isLocalSender, NULL_SENDER, needsAlias, resolveRecipient } from "../raw/addresses.js";
import { headerOf } from "../raw/entity.js";
import { authorOf, type RawMail, subjectOf } from "../raw/mail.js";
import { renderRaw } from "../raw/render.js";
import type { SenderSettings } from "../settings.js";
import { ALL_FEATURES, type RelayFeatures } from "../transport/transport.js";
import { readProgress } from "./progress.js";

export interface OutgoingMail {
  /** The address in the From header. */
  readonly author: Mailbox;
  /** The envelope sender. */
  readonly sender: Mailbox;
  /** Everyone who is to get the mail, once each. */
  readonly recipients: readonly Mailbox[];
  /** Those among the recipients who must wait for an alias. */
  readonly withoutAlias: ReadonlyMap<Mailbox, NeedsSetting>;
  /** The identity of the first attempt. */
  readonly identity: MessageIdentity;
  /** The body before it is encoded, which no log may quote. */
  readonly texts: readonly string[];
  render(identity: MessageIdentity, relay: RelayFeatures): Promise<Buffer>;
}

type Senders = Pick<SenderSettings, "from" | "bounceTo">;

const UNSET = "sender@smtp-from.invalid";
const NO_SENDER: Mailbox = { name: "SMTP_FROM is not set", address: UNSET, smtpAddress: UNSET };

/** Undefined if neither the mail nor the settings name a sender. */
export function outgoingMail(
  job: JobRecord,
  mail: Mail | RawMail,
  settings: Senders,
  aliases: Aliases,
): OutgoingMail | undefined {
  return "eml" in mail ? raw(job, mail, settings, aliases) : composed(job, mail, settings);
}

function composed(job: JobRecord, mail: Mail, settings: Senders): OutgoingMail | undefined {
  const author = mail.from ?? settings.from;
  if (!author) return undefined;
  return {
    author,
    sender: mail.bounceTo ?? settings.bounceTo ?? author,
    recipients: distinct([...mail.to, ...mail.cc, ...mail.bcc]),
    withoutAlias: new Map(),
    identity: identityOf(job, mail, author),
    texts: [mail.message ?? "", mail.text ?? ""],
    render: (identity, { utf8 }) => compose(mail, author, identity, utf8),
  };
}

function raw(job: JobRecord, mail: RawMail, settings: Senders, aliases: Aliases): OutgoingMail | undefined {
  const { to, bounceTo, eml } = mail;
  const author = authorOf(mail) ?? settings.from;
  if (!author) return undefined;
  const isLocal = bounceTo !== undefined && bounceTo !== NULL_SENDER && isLocalSender(bounceTo);
  const resolved = to.map((recipient) => resolveRecipient(recipient, aliases));
  const subject = subjectOf(eml);
  const headers = ["message-id", "date"].map((key) => ({ key, value: headerOf(eml, key) ?? "" }));
  return {
    author,
    sender: (isLocal ? (settings.bounceTo ?? settings.from) : (bounceTo ?? settings.bounceTo)) ?? author,
    recipients: distinct(to.flatMap((recipient, index) => resolved[index] ?? recipient)),
    withoutAlias: new Map(to.flatMap((local, index) => (resolved[index] ? [] : [[local, needsAlias(local, aliases)]]))),
    identity: identityOf(job, { to, subject, headers }, author),
    texts: [],
    render: async (identity, relay) => renderRaw(mail, { author, identity, aliases }, relay),
  };
}

/** The message that an attempt would send now, less its DKIM signature. It needs no working settings. */
export function previewOf(job: JobRecord, variables: Variables, aliases: Aliases): Promise<Buffer> {
  const from = unlessThrows(() => readMailbox(variables.SMTP_FROM, "SMTP_FROM")) ?? NO_SENDER;
  const mail = outgoingMail(job, readMail(job.data), { from }, aliases) as OutgoingMail;
  return mail.render(readProgress(job) ?? mail.identity, ALL_FEATURES);
}
