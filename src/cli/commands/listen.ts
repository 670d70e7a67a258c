import { once } from "node:events";
import { type Command, InvalidArgumentError } from "commander";
import { chosenQueue } from "../../config/chosen-queue.js";
import { requireAttendedQueue } from "../../jobs/add/unattended.js";
import { listenHttp } from "../../queue/listen-http.js";
import { listenSmtp } from "../../queue/listen-smtp.js";
import { messageOf, UsageError } from "../../util/errors.js";
import type { Listening } from "../../util/listen.js";
import { defineCommand, queueFlags, repeatedFlag, withQueue } from "../command.js";
import { stopOnSignals } from "../exit.js";
import { print, warn } from "../output/streams.js";

interface Address {
  host?: string;
  port: number;
}

interface ListenFlags {
  smtp?: Address;
  http?: Address;
  allow?: string[];
  tlsCert?: string;
  tlsKey?: string;
  account?: string;
}

export function listenCommand(program: Command): void {
  defineCommand(program, "listen", "queue mail from programs that speak SMTP, or serve unsubscribe links", [
    "jobq listen --smtp 2525    # clients log in with JOBQ_LISTEN_PASS",
    "jobq listen --smtp 0.0.0.0:2525 --allow 192.168.1.0/24",
    'jobq listen --http 8025    # behind the "unsubscribeUrl" of config.json',
  ])
    .option("--smtp <[host:]port>", "where to take mail (default host: 127.0.0.1)", addressFlag)
    .option("--allow <range>", "an address or range whose clients need no login (repeatable)", repeatedFlag)
    .option("--tls-cert <file>", "offer STARTTLS with this certificate")
    .option("--tls-key <file>", "its private key, if that is in another file")
    .option("--account <name>", "the SMTP account to send the mail through")
    .option("--http <[host:]port>", "where to serve unsubscribe links (default host: 127.0.0.1)", addressFlag)
    .action(listen);
}

async function listen({ smtp, http, allow, tlsCert, tlsKey, account }: ListenFlags, command: Command): Promise<void> {
  if (!smtp && !http)
    throw new UsageError("there is nothing to listen for", "Give a port, as in: jobq listen --smtp 2525");
  if (!smtp && (allow ?? tlsCert ?? tlsKey ?? account) !== undefined)
    throw new UsageError(
      "--allow, --tls-cert, --tls-key and --account go with --smtp",
      "For HTTPS, put a web server in front.",
    );
  const choice = queueFlags(command);
  const stopped = once(stopOnSignals(), "abort");
  const listeners: Listening[] = [];
  const announce = (protocol: string, listener: Listening): void => {
    listeners.push(listener);
    const { host, port } = listener;
    print(`Listening for ${protocol} on ${host.includes(":") ? `[${host}]` : host}:${port}`);
  };
  try {
    const onFault = (error: unknown): void => warn(`could not answer an unsubscribe link: ${messageOf(error)}`);
    if (http) announce("HTTP", await listenHttp({ ...choice, ...http, onFault }));
    if (smtp) {
      const onRefusal = (client: string, reply: string): void => warn(`told ${client}: ${reply}`);
      const access = { allow, tlsCert, tlsKey };
      announce("SMTP", await listenSmtp({ ...choice, ...smtp, ...access, smtpAccount: account, onRefusal }));
      // Unlike sendmail, a listener can show a warning, and it often starts before the queue's first run.
      await withQueue(command, ({ connection }) => requireAttendedQueue(connection, () => chosenQueue(choice))).catch(
        (error) => warn(messageOf(error), "Mail will be queued there. If you meant another queue, check --home."),
      );
    }
    await stopped;
  } finally {
    await Promise.all(listeners.map((listener) => listener.close()));
  }
}

function addressFlag(text: string): Address {
  const [, ipv6, host = ipv6, port] = /^(?:(?:\[(.+)\]|([^\s:]+)):)?(\d+)$/.exec(text.trim()) ?? [];
  if (Number(port) <= 65_535) return { host, port: Number(port) };
  throw new InvalidArgumentError("It must be a port, or a host and a port, such as 2525, 0.0.0.0:2525 or [::1]:2525.");
}
