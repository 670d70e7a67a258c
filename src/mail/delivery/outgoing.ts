// A job's mail with the settings filled in. From here on, composed and finished messages are alike.
import type { JobRecord } from "../../model/job.js";
import type { NeedsSetting } from "../../model/task.js";
import { isLocalSender, NULL_SENDER } from "../finished/address-list.js";
import { type Aliases, needsAlias, resolveRecipient } from "../finished/aliases.js";
import { headerOf } from "../finished/entity.js";
import { authorOf, type FinishedMail, subjectOf } from "../finished/mail.js";
import { renderFinished } from "../finished/render.js";
import type { Mailbox } from "../message/address.js";
import { compose } from "../message/compose.js";
import { identityOf, type MessageIdentity } from "../message/identity.js";
import { distinct, type Mail, recipientsOf } from "../message/mail.js";
import type { MailSettings } from "../settings.js";
import type { RelayFeatures } from "../smtp/connection.js";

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

export type SenderSettings = Pick<MailSettings, "from" | "bounceTo">;

/** Undefined if neither the mail nor the settings name a sender. */
export function outgoingMail(
  job: JobRecord,
  mail: Mail | FinishedMail,
  settings: SenderSettings,
  aliases: Aliases,
): OutgoingMail | undefined {
  return "eml" in mail ? finished(job, mail, settings, aliases) : composed(job, mail, settings);
}

function composed(job: JobRecord, mail: Mail, settings: SenderSettings): OutgoingMail | undefined {
  const author = mail.from ?? settings.from;
  if (!author) return undefined;
  return {
    author,
    sender: mail.bounceTo ?? settings.bounceTo ?? author,
    recipients: recipientsOf(mail),
    withoutAlias: new Map(),
    identity: identityOf(job, mail, author),
    texts: [mail.message ?? "", mail.text ?? ""],
    render: (identity, { utf8 }) => compose(mail, author, identity, utf8),
  };
}

function finished(
  job: JobRecord,
  mail: FinishedMail,
  settings: SenderSettings,
  aliases: Aliases,
): OutgoingMail | undefined {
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
    render: async (identity, relay) => renderFinished(mail, { author, identity, aliases }, relay),
  };
}
