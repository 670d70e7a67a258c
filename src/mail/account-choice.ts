import { mailboxKey, readMailbox } from "../codec/address/mailbox.js";
import { ACCOUNT_NAME_RULE, type AccountFile, DEFAULT_ACCOUNT, isAccountName } from "../model/account.js";
import { InputError, unlessThrows } from "../util/errors.js";
import { senderIn } from "./data.js";

/** A run chooses an account for every job of a backlog. These two patterns spare it from parsing most of the jobs. */
const MAY_NAME_ACCOUNT = /"smtpAccount"|\\u00[4-7]/;
const MAY_NAME_SENDER = /"(?:from|eml)"|\\u00[4-7]/;

/** The account that a job's data names, in lower case. Throws an InputError for a name that no account can have. */
export function namedAccount(data: string): string | undefined {
  const name: unknown = MAY_NAME_ACCOUNT.test(data) ? Object(JSON.parse(data)).smtpAccount : undefined;
  if (name === undefined || name === null) return undefined;
  if (isAccountName(name)) return name.toLowerCase();
  throw new InputError(`"smtpAccount" must be the name of an account: ${ACCOUNT_NAME_RULE}`);
}

/** Makes a function that names the account for a job's data. If two accounts have the same sender, the first wins. */
export function accountChooser(accounts: readonly AccountFile[]): (data: string) => string {
  const bySender = new Map(accounts.toReversed().map((account) => [senderOf(account), account.name]));
  const domains = [...bySender.keys()].flatMap((sender) => sender?.replace(/.*@/, "") ?? []);
  // If an account cannot be read, an unknown sender may belong to it, so that sender's mail waits for it.
  const unreadable = accounts.find(({ variables }) => variables === undefined)?.name;
  return (data) => {
    try {
      const named = namedAccount(data);
      if (named !== undefined) return named;
      const sender = MAY_NAME_SENDER.test(data) ? senderIn(data, domains) : undefined;
      return (sender && (bySender.get(mailboxKey(sender)) ?? unreadable)) ?? DEFAULT_ACCOUNT;
    } catch {
      // Running the job fails it, with the reason.
      return DEFAULT_ACCOUNT;
    }
  };
}

function senderOf({ variables }: AccountFile): string | undefined {
  const sender = unlessThrows(() => readMailbox(variables?.SMTP_FROM, "SMTP_FROM"));
  return sender && mailboxKey(sender);
}
