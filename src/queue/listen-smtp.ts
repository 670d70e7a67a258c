import { secretOf } from "../config/settings.js";
import { loadSmtpListener, type SmtpListenerOptions } from "../mail/index.js";
import { draftMessage, type SmtpOptions } from "../outbox/sendmail.js";
import type { Listening } from "../util/listen.js";
import { checkOptions } from "../util/objects.js";
import type { JobQueueOptions } from "./job-queue.js";
import { LiveQueue } from "./live-queue.js";

export type ListenSmtpOptions = SmtpListenerOptions &
  SmtpOptions &
  Pick<JobQueueOptions, "home" | "file" | "connection">;

const LISTENER_OPTIONS = ["port", "host", "allow", "password", "tlsCert", "tlsKey", "onRefusal"];

/**
 * Takes mail over SMTP until it is closed. Each mail goes where `sendmail` would put it at that moment, so none is left
 * behind when the settings come to name another connection.
 */
export async function listenSmtp(options: ListenSmtpOptions): Promise<Listening> {
  checkOptions(options, [...LISTENER_OPTIONS, "smtpAccount", "queue", "home", "file", "connection"], "listenSmtp");
  const { home, file, connection, smtpAccount, queue } = options;
  const live = new LiveQueue({ home, file, connection });
  const { settings, tasks } = live.last.connection;
  // A wrong account or queue is refused now, and not with each client's mail.
  draftMessage("", { to: "root", smtpAccount, queue }, live.last.connection);
  const missing = smtpAccount && tasks.accounts.whyMissing(smtpAccount.toLowerCase());
  if (missing) throw missing;
  const password = options.password ?? secretOf(settings, "JOBQ_LISTEN_PASS");
  const { startSmtpListener } = await loadSmtpListener();
  const listener = await startSmtpListener(
    { ...options, password },
    {
      store: async (message, envelope) => live.current().sendmail(message, { smtpAccount, queue, ...envelope }),
      leadsToLoop: async (question) => live.current().connection.tasks.accounts.leadsToLoop(question, smtpAccount),
    },
  );
  return { ...listener, close: () => listener.close().finally(() => live.close()) };
}
