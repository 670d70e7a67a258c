// Whether each schedule adds its jobs on time.

import { isUnderWay } from "../../../jobs/find/chain.js";
import type { Schedule } from "../../../schedules/overview.js";
import { shellWord } from "../../../util/text.js";
import { command, type Draft, type HealthFacts, isOverdue, timeSince } from "./condition.js";

export function* aboutSchedule(schedule: Schedule, facts: HealthFacts): Generator<Draft> {
  const { name, error, nextAt = Infinity, skips, last, disagreement, pausedAt } = schedule;
  const subject = `The schedule "${name}"`;
  const problem = { severity: "problem", schedule: name } as const;
  if (error) {
    const summary = `${subject} does not run: its settings are wrong`;
    const cure = error.advice ?? "Correct it in config.json.";
    yield { ...problem, code: "schedule-wrong", summary, reason: error.message, cure, failsCheck: true };
  }
  if (nextAt < Date.now() - Math.min(facts.silence, facts.maxAge)) {
    const summary = `${subject} is overdue by ${timeSince(nextAt)}: no run has added its job`;
    const cure = `See that cron starts a run: ${command("cron --install", facts)}`;
    yield { ...problem, code: "schedule-overdue", summary, cure, failsCheck: isOverdue(nextAt, facts), since: nextAt };
  }
  const blocker = last?.chain && isUnderWay(last.chain.current) ? last.id : undefined;
  if (skips && (skips.isMissed || blocker)) {
    const { since, count, isMissed } = skips;
    const why = isMissed ? "no run came in time" : "its last job has not finished";
    yield {
      code: "schedule-skipped",
      severity: count > 1 ? "problem" : "warning",
      summary: `${subject} ${count > 1 ? "keeps being" : "was"} skipped: ${why}`,
      cure: isMissed
        ? 'Run the queue more often, or let the schedule "catchUp".'
        : `To see why: ${command(`show ${blocker}`, facts)}`,
      failsCheck: count > 1 && isOverdue(since, facts),
      since,
      schedule: name,
    };
  }
  if (disagreement) {
    const [inForce, ...others] = [disagreement.inForce, ...disagreement.others].map(
      ({ home, timing }) => `"${timing}" from ${home}`,
    );
    yield {
      code: "schedule-differs",
      severity: "warning",
      summary: `${subject} is set up differently on different machines, and only the latest version runs`,
      reason: `in force is ${inForce}, and not ${others.join(" or ")}`,
      cure: 'Give it the same definition, with a "timezone", in the config.json of each.',
      schedule: name,
    };
  }
  if (pausedAt !== undefined) {
    const cure = `To go on with it: ${command(`resume --schedule ${shellWord(name)}`, facts)}`;
    yield {
      code: "schedule-paused",
      severity: "info",
      summary: `${subject} is paused`,
      cure,
      since: pausedAt,
      schedule: name,
    };
  }
}
