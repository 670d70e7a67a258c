import { constants, existsSync, readdirSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { type ChosenQueue, suggest } from "../../config/chosen-queue.js";
import { skimJobs } from "../../drivers/capabilities.js";
import { conflictsOf } from "../../drivers/file/snapshot/replaced.js";
import { JOB_STATES } from "../../model/job.js";
import { age } from "../../util/duration.js";
import { hasRights } from "../../util/files.js";
import { plural, shellWord } from "../../util/text.js";
import { EVERY_QUEUE } from "../../worker/notes.js";
import { finishCommand } from "../move/note.js";
import { queueInWords } from "../status/conditions.js";
import { describeRetries, type Retries, readRetries, readStatus, type Status } from "../status/status.js";
import { describeStranded, flagFor } from "../status/stranded.js";
import type { Connection } from "../wiring/connection.js";
import { type Finding, failure, isOpenToAll } from "./finding.js";

const { R_OK, W_OK, X_OK } = constants;

/** There is no status if the queue could not be read. */
export async function checkQueue(
  connection: Connection,
  chosen: ChosenQueue,
): Promise<{ findings: Finding[]; status?: Status }> {
  const { name, driver } = connection.config;
  const { file } = connection.capabilities;
  const permissions = file ? [checkPermissions(file)] : [];
  try {
    const status = await readStatus(connection);
    const jobs = status.counts.flatMap((count) => JOB_STATES.map((state) => count[state])).reduce((a, b) => a + b);
    const detail = `${plural(jobs, "job")} in ${file ?? `the connection "${name}" (${driver})`}`;
    const jobWarnings = warnings(status, await readRetries(await connection.scope()), chosen);
    const stranded = await checkStranded(connection, status, chosen);
    const conflicts = (file ? conflictsOf(file) : []).map(
      (detail): Finding => ({ check: "queue", state: "failed", detail }),
    );
    return {
      status,
      findings: [{ check: "queue", state: "ok", detail }, ...permissions, ...conflicts, ...stranded, ...jobWarnings],
    };
  } catch (error) {
    return { findings: [failure("queue", error), ...permissions] };
  }
}

function warnings({ counts, pauses, holds }: Status, retries: Retries | undefined, chosen: ChosenQueue): Finding[] {
  const warning = (detail: string, cure: string): Finding => ({ check: "jobs", state: "warning", detail, cure });
  const failed = counts.reduce((sum, count) => sum + count.failed, 0);
  return [
    ...pauses.map((pause) => {
      const paused = `${queueInWords(pause.queue)} has been paused for ${age(pause.since)}`;
      if (pause.move) {
        const finish = suggest(finishCommand(pause.move), { ...chosen, connection: undefined });
        return warning(`${paused}: a move to "${pause.move.to}" has not ended`, `If it was interrupted: ${finish}`);
      }
      const resume = pause.queue === EVERY_QUEUE ? "resume" : `resume --queue ${shellWord(pause.queue)}`;
      return warning(paused, `Run: ${suggest(resume, chosen)}`);
    }),
    ...holds.map(({ task, since, reason, until = 0 }) => {
      const command = suggest(until > Date.now() ? "flush" : "run", chosen);
      return warning(`${task} has been held for ${age(since)}: ${reason}`, `Once it is fixed: ${command}`);
    }),
    ...(retries ? [warning(describeRetries(retries), `To see them: ${suggest("list --state delayed", chosen)}`)] : []),
    ...(failed > 0
      ? [warning(`${plural(failed, "job")} failed`, `To see why: ${suggest("list --state failed", chosen)}`)]
      : []),
  ];
}

/** Running a queue takes more rights than reading it, so these are checked even when the read succeeded. */
function checkPermissions(named: string): Finding {
  const check = "permissions";
  const path = existsSync(named) ? realpathSync(named) : named;
  let folder = dirname(path);
  while (!existsSync(folder)) folder = dirname(folder);
  const ledger = `${path}.ledger`;
  const historyFiles = hasRights(ledger, R_OK | X_OK) ? readdirSync(ledger).map((name) => join(ledger, name)) : [];
  const files = [path, `${path}.journal`, `${path}.index`, ...historyFiles].filter((file) => existsSync(file));
  const denied = [
    ...[folder, ledger, `${path}.replaced`].filter(
      (other) => existsSync(other) && !hasRights(other, R_OK | W_OK | X_OK),
    ),
    ...files.filter((file) => !hasRights(file, R_OK | W_OK)),
  ];
  if (denied.length > 0) {
    const cure = "Run jobq as the owner, or give this user or a shared group the right, with chown or chmod.";
    return { check, state: "failed", detail: `this user cannot read and write ${denied.join(", ")}`, cure };
  }
  const exposed = files.filter(isOpenToAll);
  if (exposed.length === 0)
    return { check, state: "ok", detail: "this user can write the queue; it is not open to every user" };
  const cure = `Run: chmod o-rw ${exposed.map(shellWord).join(" ")}`;
  return { check, state: "warning", detail: "every user can read the queue, and the mail in it", cure };
}

/** Names the jobs that lie in a queue which no run takes, or in a broker's ledger. */
async function checkStranded(connection: Connection, { stranded }: Status, chosen: ChosenQueue): Promise<Finding[]> {
  const check = "jobs";
  const findings = stranded.map(
    (count): Finding => ({
      check,
      // A queue that has been run before may just be run seldom.
      state: count.lastRunAt === undefined ? "failed" : "warning",
      detail: describeStranded(count),
      cure: `Run them, and from cron too if more will come: ${suggest(`run ${flagFor([count], connection)}`, chosen)}`,
    }),
  );
  if (connection.capabilities.listsWaitingJobs) return findings;
  const { driver, queues } = await connection.scope();
  const unsent = new Map<string, number>();
  const everywhere = [...(queues ?? []), ...stranded.map(({ queue }) => queue)];
  for await (const { job } of skimJobs(driver, { queues: everywhere, states: ["pending"] }))
    unsent.set(job.queue, (unsent.get(job.queue) ?? 0) + 1);
  for (const [queue, jobs] of unsent) {
    const detail = `the ledger holds ${plural(jobs, "job")} for the queue "${queue}" that the broker does not have`;
    findings.push({ check, state: "warning", detail, cure: `To send them on: ${suggest("run", chosen)}` });
  }
  return findings;
}

/** Whether the server is set up to keep the jobs. A driver that cannot ask has no such check. */
export async function checkServer(connection: Connection): Promise<Finding[]> {
  const check = "server";
  const { driver, queues = [] } = await connection.scope();
  if (!driver.findRisks) return [];
  try {
    const risks = await driver.findRisks(queues);
    if (!risks) return [{ check, state: "skipped", detail: "it does not let this account ask how it keeps its data" }];
    if (risks.length === 0)
      return [{ check, state: "ok", detail: "none of the settings that it shows can lose a job" }];
    return risks.map((risk) => ({ check, ...risk }));
  } catch (error) {
    return [failure(check, error)];
  }
}
