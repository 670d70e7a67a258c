import { type ChosenQueue, flagWords } from "../../config/chosen-queue.js";
import type { Settings } from "../../config/settings.js";
import { stableLauncher } from "../../queue/cron/launcher.js";
import { shellWord } from "../../util/text.js";

/** A script that stands in for sendmail, and needs no PATH or HOME. */
export function wrapperScript(chosen: ChosenQueue, settings: Settings, account: string | undefined): string {
  const { node, jobq } = stableLauncher();
  // The script's user may be unable to read .env, so a queue that is chosen there is named here.
  const connection = chosen.connection ?? (chosen.file ? undefined : settings.saved.JOBQ_CONNECTION);
  const file = (connection ?? "file") === "file" ? settings.file : undefined;
  const flags = [...flagWords({ home: chosen.home, file, connection }), ...(account ? ["--account", account] : [])];
  return `#!/bin/sh
# Queues mail with jobq. Written by: jobq sendmail --wrapper
unset JOBQ_FILE JOBQ_CONNECTION
case \${0##*/} in mailq) mode=-bp ;; newaliases) mode=-bi ;; *) mode=-bm ;; esac
exec ${[node, jobq, "sendmail", ...flags].map(shellWord).join(" ")} "$mode" "$@"`;
}
