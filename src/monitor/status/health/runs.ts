// Whether runs come, reach every queue and keep up, and whether someone has paused them.

import { type Pause, queueInWords, runsHaveStopped } from "../../../jobs/conditions/conditions.js";
import { pauseAdvice } from "../../../jobs/view/pause-advice.js";
import { EVERY_QUEUE } from "../../../state/keys.js";
import { describeStranded, flagFor, type Stranded } from "../stranded.js";
import { waitingSince } from "../waiting.js";
import { command, type Draft, type HealthFacts, isOverdue, timeSince } from "./condition.js";

export function notRunning(lastRunAt: number | undefined): string {
  const last = lastRunAt === undefined ? "it has not been run yet" : `the last run was ${timeSince(lastRunAt)} ago`;
  return `Nothing is running the queue: ${last}`;
}

export function* aboutRuns(facts: HealthFacts): Generator<Draft> {
  const { connection, conditions, waiting, maxAge, silence, missingFile } = facts;
  const { lastRunAt } = conditions;
  if (!connection.capabilities.storesJobs) return;
  // A monitor that is pointed at a queue which was never made would otherwise pass for ever.
  if (missingFile !== undefined && lastRunAt === undefined) {
    const cure = `"jobq add" queues a job. To have jobs run: ${command("cron --install", facts)}`;
    const reason = `there is no queue at ${missingFile}`;
    yield {
      code: "no-queue",
      severity: "info",
      summary: "Nothing has been queued yet",
      reason,
      cure,
      failsCheck: true,
    };
    return;
  }
  const hasStopped = runsHaveStopped(conditions, silence);
  if (hasStopped) {
    const dueSince = Math.min(...waiting.queues.map(({ since }) => since));
    const since = lastRunAt ?? dueSince;
    yield {
      code: "not-running",
      // A new queue's first run may still be on its way.
      severity: since === Infinity ? "info" : since < Date.now() - silence ? "problem" : "warning",
      summary: notRunning(lastRunAt),
      cure: `Jobs are kept, and "jobq cron --install" sets up runs. To find out what is wrong: ${command("doctor", facts)}`,
      failsCheck: isOverdue(dueSince, facts) || (lastRunAt !== undefined && runsHaveStopped(conditions, maxAge)),
      since: lastRunAt,
    };
  }
  for (const count of facts.stranded) yield aboutQueueNotRun(count, waitingSince(count, count.lastRunAt ?? 0), facts);
  for (const own of hasStopped ? [] : waiting.queues) {
    const { count, unexplainedSince: since } = own;
    if (runsHaveStopped(own, maxAge)) {
      if (count.pending + count.delayed > 0)
        yield aboutQueueNotRun({ ...count, lastRunAt: own.lastRunAt }, own.since, facts);
    } else if (own.pauses.length === 0 && isOverdue(since, facts)) {
      const summary = `Runs are behind: a job in "${count.queue}" has waited ${timeSince(since)} for its turn`;
      const cure = `They catch up by themselves. If this lasts, see what keeps them busy: ${command("list --state running", facts)}`;
      yield { code: "behind", severity: "warning", summary, cure, failsCheck: true, since, queue: count.queue };
    }
  }
}

function aboutQueueNotRun(count: Stranded, since: number, facts: HealthFacts): Draft {
  const failsCheck = isOverdue(since, facts);
  return {
    code: "queue-not-run",
    // A queue that has been run before may only be run rarely.
    severity: failsCheck || count.lastRunAt === undefined ? "problem" : "warning",
    summary: describeStranded(count),
    cure: `Run them, and from cron too if more will come: ${command(`run ${flagFor([count], facts.connection)}`, facts)}`,
    failsCheck,
    since: since > 0 && since < Infinity ? since : undefined,
    queue: count.queue,
  };
}

/** Someone asked for a pause, so it is only a warning. */
export function aboutPause(pause: Pause, facts: HealthFacts): Draft {
  const { queue, since, move } = pause;
  return {
    code: "paused",
    severity: "warning",
    summary: `Work is paused in ${queueInWords(queue)}`,
    cure: `${move ? "" : "The jobs are kept. "}${pauseAdvice(pause, facts.connection)}`,
    failsCheck: facts.waiting.queues.some(
      (own) => [EVERY_QUEUE, own.count.queue].includes(queue) && isOverdue(own.since, facts),
    ),
    since,
    queue,
  };
}
