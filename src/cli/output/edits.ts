import type { EditResult } from "../../queue/jobs/remove-retry.js";
import { plural } from "../../util/text.js";
import { EXIT } from "../exit.js";
import { complain, print, printJson } from "./streams.js";

/** Reports on a `remove` or a `retry`. A job that was left alone is a failure only where the user named it. */
export function reportEdit(
  verb: "removed" | "retried",
  result: EditResult & { hopeless?: string[] },
  { json, named }: { json?: boolean; named: boolean },
): void {
  const { changed, ...untouched } = result;
  const { unknown, running, hopeless = [] } = untouched;
  const explain = (ids: string[], why: string, advice: string): void => {
    if (ids.length > 0) complain(`not ${verb}: ${named ? ids.join(", ") : plural(ids.length, "job")}, ${why}`, advice);
  };
  if (unknown.length > 0)
    complain(`there is no job ${unknown.join(", ")}`, "Nothing was changed. jobq list shows the ids.");
  if (named) explain(running, "which a run has taken", "Try again when the attempt has ended.");
  else
    explain(running, "which a run has taken, or whose state has just changed", "jobq list shows them as they are now.");
  explain(
    hopeless,
    "which expired or cannot be read",
    "jobq show ID has the data. Add it as a new job, and remove this one.",
  );
  if (named && unknown.length + running.length + hopeless.length > 0) process.exitCode = EXIT.failed;
  if (json) printJson({ [verb]: changed, ...untouched });
  else if (unknown.length === 0)
    print(`${verb === "removed" ? "Removed" : "Retrying"} ${plural(changed.length, "job")}`);
}
