// The flags that `add` and `edit` share.
import { type Command, Option } from "commander";
import { parseTime } from "../../util/time.js";
import { countFlag, durationFlag, repeatedFlag } from "../command.js";

export function withMailFlags(command: Command): Command {
  return command
    .optionsGroup("Mail:")
    .option("--to <address>", "a recipient; repeat it, or separate with commas", repeatedFlag)
    .option("--email <address>", "the same as --to", repeatedFlag)
    .option("--subject <text>", "the subject")
    .addOption(new Option("--message <html>", "the body, as HTML or plain text").conflicts("messageFile"))
    .option("--message-file <file>", "the same, from a file or -")
    .addOption(
      new Option("--text <text>", "the plain-text body (default: derived from the HTML)").conflicts("textFile"),
    )
    .option("--text-file <file>", "the same, from a file or -")
    .option("--from <address>", "the sender (default: SMTP_FROM)")
    .option("--account <name>", "the account to send it through (default: by its sender)")
    .option("--cc <address>", "a recipient of a copy", repeatedFlag)
    .option("--bcc <address>", "a recipient whom the others do not see", repeatedFlag)
    .option("--reply-to <address>", "where replies go", repeatedFlag)
    .option("--bounce-to <address>", "where bounces go (default: SMTP_BOUNCE_TO, or the sender)")
    .option("--header <line>", 'an extra header: "Name: value"', repeatedFlag)
    .option("--attach <file>", "a file to attach; it is copied into the job", repeatedFlag)
    .option("--inline <file>", 'an image for <img src="cid:FILE-NAME">', repeatedFlag);
}

export function withTimingFlags(command: Command): Command {
  return command
    .optionsGroup("When and how:")
    .option("--queue <name>", "the queue to put it in")
    .addOption(
      new Option("--delay <duration>", "run no sooner than this: 90s, 10m, 1h30m, 7d, 1w")
        .argParser(durationFlag)
        .conflicts("at"),
    )
    .option(
      "--at <time>",
      'run no sooner than 09:00 or "2027-04-03 09:00"; local unless it has a zone',
      (text) => new Date(parseTime(text, "--at")),
    )
    .option("--expires <duration>", "fail it if it has not started this long after it is due", durationFlag)
    .option("--attempts <n>", "attempts before it is failed", countFlag)
    .option("--timeout <duration>", "stop an attempt that takes longer (default: the task's timeout)", durationFlag);
}
