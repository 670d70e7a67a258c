import type { Command } from "commander";
import { isQueueName } from "../../codec/fields.js";
import { type ChosenQueue, chosenQueue, flagWords, type QueueChoice } from "../../config/chosen-queue.js";
import type { Settings } from "../../config/settings.js";
import { stableLauncher } from "../../cron/launcher.js";
import { requireAttendedQueue } from "../../jobs/add/unattended.js";
import { readMessage } from "../../mail/index.js";
import { EMAIL_TASK } from "../../model/built-in-tasks.js";
import type { SmtpOptions } from "../../outbox/sendmail.js";
import { JobQueue } from "../../queue/job-queue.js";
import { isJobqError, UsageError } from "../../util/errors.js";
import { printable, shellWord } from "../../util/text.js";
import { defineCommand, queueFlags } from "../command.js";
import { print, printBytes, stdinChunks } from "../output/streams.js";
import { readSendmailFlags, type SendmailFlags } from "../sendmail-flags.js";
import { list } from "./list.js";

interface OwnFlags extends Pick<SendmailFlags, "queue" | "key" | "keyFor"> {
  account?: string;
  wrapper?: boolean;
  help?: boolean;
}

const SENDMAIL_FLAGS = `
sendmail's flags, which follow those above:
  -t           also send to those in the To, Cc and Bcc headers
  -i, -oi      a line with only a dot does not end the message
  -f, -r ADDR  the envelope sender, in place of the account's own
  -F NAME      the sender's name, for a message that has no From
  -bs          speak SMTP on standard input and output
  -bp          list the queued mail
  --           the rest are recipients
The other flags that callers pass, such as -oem and -B8BITMIME, are ignored.`;

export function sendmailCommand(program: Command): void {
  defineCommand(program, "sendmail", "queue a raw message from standard input, as sendmail does", [
    "jobq sendmail -t -i < message.eml",
    "printf 'Subject: Backup\\n\\nDone.\\n' | jobq sendmail root",
    "jobq sendmail --wrapper > /usr/local/bin/jobq-mail",
  ])
    .argument("[args...]", "sendmail's flags, then the recipients")
    .option("--account <name>", "the SMTP account to send it through")
    .option("--queue <name>", "the queue to put it in, such as urgent")
    .option("--key <key>", "queue nothing if this key is taken, as for add")
    .option("--key-for <duration>", "keep the key for this long from now: an alert goes once in that time")
    .option("--wrapper", "print a script with absolute paths, for callers with no PATH or HOME")
    // The built-in help would answer to sendmail's -h, and to a recipient named --help, and so drop the mail.
    .helpOption(false)
    .option("--help", "display help for command")
    .allowUnknownOption()
    .passThroughOptions()
    .addHelpText("after", SENDMAIL_FLAGS)
    .action((args: string[], own: OwnFlags, command: Command) => {
      if (own.help) command.help();
      // commander drops a "--" that follows jobq's own flags.
      const followsDashes = program.args.at(-args.length - 1) === "--";
      if (own.wrapper && args.length > 0)
        throw new UsageError("--wrapper takes no recipient and none of sendmail's flags");
      const { account: smtpAccount, queue, key, keyFor } = own;
      return sendmail(
        { smtpAccount, queue, key, keyFor, ...readSendmailFlags(followsDashes ? ["--", ...args] : args) },
        own,
        command,
      );
    });
}

async function sendmail(
  { mode, endsAtDot, ...submission }: SendmailFlags,
  own: OwnFlags,
  command: Command,
): Promise<void> {
  if (mode === "nothing") return;
  if ((own.wrapper || mode === "smtp") && (submission.key ?? submission.keyFor) !== undefined) {
    throw new UsageError(
      `${own.wrapper ? "--wrapper" : "-bs"} takes no key, since it would drop every mail after the first`,
      "Nothing was queued. Give the key with each single message.",
    );
  }
  const choice = queueFlags(command);
  // The message is read first, so that a fault in the settings does not break the pipe of the program that writes it.
  const message = mode === "message" && !own.wrapper ? await readMessage(stdinChunks(), endsAtDot) : undefined;
  const queue = await (mode === "smtp" ? openQueue(choice).catch(refuseSmtp) : openQueue(choice));
  const shared = { smtpAccount: submission.smtpAccount, queue: submission.queue };
  try {
    await queue.connection.learnCapabilities();
    if (own.wrapper) {
      print(wrapperScript(chosenQueue(choice), queue.connection.settings, shared));
    } else if (message) await queue.sendmail(message, submission);
    else if (mode === "list") await list(queue, { task: EMAIL_TASK });
    else await queue.acceptSmtp({ input: process.stdin, reply: printBytes }, shared);
  } finally {
    // A client may keep its end open after QUIT.
    if (mode === "smtp") process.stdin.destroy();
    await queue.close();
  }
}

async function openQueue(choice: QueueChoice): Promise<JobQueue> {
  const queue = new JobQueue({ ...choice, skipPrivateSettings: true });
  await requireAttendedQueue(queue.connection, () => chosenQueue(choice)).catch(async (error: unknown) => {
    await queue.close();
    throw error;
  });
  return queue;
}

/** An SMTP client shows its user the greeting, and not standard error. */
function refuseSmtp(error: unknown): never {
  if (isJobqError(error)) printBytes(`554 ${printable(error.message)}\r\n`);
  throw error;
}

/** A script that stands in for sendmail, and needs no PATH or HOME. */
function wrapperScript(chosen: ChosenQueue, settings: Settings, { smtpAccount, queue }: SmtpOptions): string {
  // A wrong name would have every later mail refused.
  if (queue !== undefined && !isQueueName(queue))
    throw new UsageError(`${JSON.stringify(queue)} is not the name of a queue`);
  const { node, jobq } = stableLauncher();
  // The script's user may be unable to read .env, so a queue that is chosen there is named here.
  const connection = chosen.connection ?? (chosen.file ? undefined : settings.saved.JOBQ_CONNECTION);
  const file = (connection ?? "file") === "file" ? settings.file : undefined;
  const flags = [
    ...flagWords({ home: chosen.home, file, connection }),
    ...(smtpAccount ? ["--account", smtpAccount] : []),
    ...(queue ? ["--queue", queue] : []),
  ];
  return `#!/bin/sh
# Queues mail with jobq. Written by: jobq sendmail --wrapper
unset JOBQ_FILE JOBQ_CONNECTION
case \${0##*/} in mailq) mode=-bp ;; newaliases) mode=-bi ;; *) mode=-bm ;; esac
exec ${[node, jobq, "sendmail", ...flags].map(shellWord).join(" ")} "$mode" "$@"`;
}
