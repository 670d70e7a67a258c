import { isUtf8 } from "node:buffer";
import { isAscii, type Mailbox, mailboxKey } from "../message/address.js";
import type { MessageIdentity } from "../message/identity.js";
import type { RelayFeatures } from "../smtp/connection.js";
import { isLocalRecipient, isLocalSender, mailboxOf, splitAddressList } from "./address-list.js";
import { type Aliases, resolveRecipient } from "./aliases.js";
import { bytesOf, type Entity, type Field, field, headerOf, headerText, joinEntity, withField } from "./entity.js";
import { fitBody } from "./fit-body.js";
import { ADDRESS_FIELD, addressField, encodeField, foldField, labelOf } from "./fit-headers.js";
import type { FinishedMail } from "./mail.js";

/** The same as Postfix drops. */
const DROPPED = ["bcc", "resent-bcc", "return-path", "content-length"];

export interface Completion {
  /** Stands in for a sender that is local or missing. */
  readonly author: Mailbox;
  readonly identity: MessageIdentity;
  readonly aliases: Aliases;
}

/** The message as it is sent. */
export function renderFinished(mail: FinishedMail, completion: Completion, relay: RelayFeatures): Buffer {
  const { eml, fromName } = mail;
  const { author, identity } = completion;
  const kept = eml.fields.filter(({ name }) => !DROPPED.includes(name));
  let fields = kept.map((own) => withoutLocalAddresses(own, mail, completion, relay.utf8));
  const add = (missing: Field): void => {
    if (!headerOf({ fields }, missing.name)) fields = withField(fields, missing);
  };
  add(addressField("From", [{ ...author, name: fromName || author.name }], relay.utf8));
  add(field("Date", identity.date));
  add(field("Message-ID", identity.messageId));
  // Without these, a reader takes the body for ASCII.
  if (!isAscii(eml.body) && !headerOf(eml, "content-type")) {
    const charset = isUtf8(Buffer.from(eml.body, "latin1")) ? "utf-8" : "unknown-8bit";
    add(field("MIME-Version", "1.0"));
    add(field("Content-Type", `text/plain; charset=${charset}`));
    add(field("Content-Transfer-Encoding", "8bit"));
  }

  const fitted = fitBody({ fields, body: eml.body }, relay.eightBit);
  const wasEncoded = fitted.fields !== fields;
  fields = [...fitted.fields];
  if (wasEncoded) add(field("MIME-Version", "1.0"));
  const message = joinEntity({ fields: fitHeaders({ fields, body: "" }, relay), body: fitted.body });
  return Buffer.from(message.endsWith("\r\n") ? message : `${message}\r\n`, "latin1");
}

/**
 * A header in raw UTF-8 bounces at the first host on its way that lacks SMTPUTF8, so it is encoded even for a relay
 * that has it, unless that would void the sender's own signature.
 */
function fitHeaders(entity: Entity, { utf8 }: RelayFeatures): Field[] {
  const keepsUtf8 = utf8 && headerOf(entity, "dkim-signature") !== undefined;
  return entity.fields.map((own) => foldField(keepsUtf8 ? own : encodeField(own, entity, utf8), entity));
}

/** Relays refuse a header with an address such as `root`, and nobody could reply to it. */
function withoutLocalAddresses(
  own: Field,
  { eml, fromName }: FinishedMail,
  completion: Completion,
  utf8: boolean,
): Field {
  if (!ADDRESS_FIELD.test(own.name)) return own;
  const { author, aliases } = completion;
  const isSender = /(from|sender)$/.test(own.name);
  let isChanged = false;
  const addresses = splitAddressList(headerText(bytesOf(own), eml)).flatMap((item) => {
    const mailbox = mailboxOf(item);
    if (isSender && (!mailbox || isLocalSender(mailbox))) {
      isChanged = true;
      const name = item.name || (mailbox ? fromName : item.address) || author.name;
      return [{ name, address: author.address }];
    }
    const targets = mailbox && !isSender && isLocalRecipient(mailbox) && resolveRecipient(mailbox, aliases);
    if (!targets) return [item];
    isChanged ||= targets.some((target) => mailboxKey(target) !== mailboxKey(mailbox));
    return targets;
  });
  return isChanged ? addressField(labelOf(own), addresses, utf8) : own;
}
