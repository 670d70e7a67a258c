// The actions on one job or a selection.
import { html } from "hono/html";
import type { EditResult } from "../../index.js";
import { plural } from "../../util/text.js";
import { inQueue, type Visit } from "../context.js";
import { badge } from "../parts/html.js";
import { chosenIds } from "../parts/job-list.js";
import { readJobs, rowOfStored } from "../parts/job-rows.js";
import { link, returnAddress } from "../parts/links.js";
import type { Action, ActionResult, Question } from "./actions.js";

export const retry: Action = {
  ask: (visit) =>
    askAbout(visit, "Retry", {
      consequence:
        "The next run will take it up, without waiting for any delay. Nobody who already has a mail gets it twice.",
    }),
  async run({ queue, params }) {
    const result = await onThoseLeft(params, (ids) => queue.retryJobs(ids, inQueue(params)));
    const { length } = result.hopeless;
    return report(
      result,
      "will be tried again",
      length > 0 ? `${plural(length, "job")} had expired or could not be read, and would only fail again.` : "",
    );
  },
};

export const remove: Action = {
  ask: (visit) =>
    askAbout(visit, "Remove", {
      consequence: "A job that is removed never runs, and its mail is not sent. This cannot be undone.",
      isDestructive: true,
    }),
  async run({ queue, params }) {
    const result = await onThoseLeft(params, (ids) => queue.removeJobs({ ids, ...inQueue(params) }));
    const hasLostItsPage = result.changed.length > 0 && returnAddress(params).startsWith("job?");
    return {
      ...report(result, "removed"),
      next: hasLostItsPage ? link("jobs", { queue: params.get("queue") }) : undefined,
    };
  },
};

export const stop: Action = {
  async ask() {
    const consequence =
      "It is ended where it is, so its work may be left half done. It then counts as failed, and can be retried.";
    return { title: "Stop this job?", consequence, yes: "Stop the job", isDestructive: true };
  },
  async run({ queue, params }) {
    const { outcome } = await queue.killJob(params.get("id") ?? "", inQueue(params));
    if (outcome === "killed") return { tone: "good", text: "The job was stopped." };
    if (outcome === "requested") return { tone: "warn", text: "The job was asked to stop, and has not stopped yet." };
    return { tone: "warn", text: "The job was no longer running, so there was nothing to stop." };
  },
};

export const readdress: Action = {
  async run({ queue, params }, form) {
    const [id, wrong, right] = [params.get("id") ?? "", params.get("address") ?? "", form.get("to")?.trim() ?? ""];
    if (!/^[^\s@,;<>]+@[^\s@,;<>]+$/.test(right))
      return { tone: "bad", text: "Nothing was changed. Type one address, such as name@example.com." };
    // The library refuses this change for any job that is not a mail.
    const { outcome, job } = await queue.editJob(id, {
      readdress: { [wrong]: right },
      queue: params.get("queue") || undefined,
    });
    if (!job)
      return {
        tone: "warn",
        text: `Nothing was changed, because the mail ${outcome === "running" ? "is being sent right now" : "has left the queue"}.`,
      };
    return {
      tone: "good",
      text: `The mail will go to ${right} ${job.state === "delayed" ? "when it is due" : "with the next run"}.`,
    };
  },
};

async function askAbout(visit: Visit, verb: string, question: Omit<Question, "title">): Promise<Question> {
  const ids = chosenIds(visit.params);
  if (ids.length === 0)
    return { title: "No job is selected", consequence: "Go back, and tick the jobs that you mean." };
  const { jobs } = await readJobs(visit.queue, { ids, skipForecast: true, ...inQueue(visit.params) });
  if (jobs.length === 0)
    return { title: "Nothing is left to do", consequence: "What you selected has finished, or was removed." };
  const rows = jobs.map((listed) => rowOfStored(visit.queue, listed));
  // A job that was never tried can only be brought forward.
  const word = verb === "Retry" && jobs.every(({ job }) => job.errors === undefined) ? "Start" : verb;
  return {
    ...question,
    title: `${word} ${rows.length === 1 ? "this job" : `these ${rows.length} jobs`}?`,
    details: html`<ul class="chosen">${rows.map(({ title, subtitle, label }) => html`<li><span><b>${title}</b> <span class="quiet">${subtitle}</span></span>${badge(label)}</li>`)}</ul>`,
    yes: `${word} ${plural(rows.length, "job")}`,
  };
}

/** The library changes nothing if any id is unknown, but here a job may simply have finished since it was ticked. */
async function onThoseLeft<Result extends EditResult>(
  params: URLSearchParams,
  edit: (ids: string[]) => Promise<Result>,
): Promise<Result> {
  const gone = new Set<string>();
  for (;;) {
    const result = await edit(chosenIds(params).filter((id) => !gone.has(id)));
    if (result.unknown.length === 0) return { ...result, unknown: [...gone] };
    for (const id of result.unknown) gone.add(id);
  }
}

function report({ changed, running, unknown }: EditResult, what: string, remark = ""): ActionResult {
  const remarks = [
    running.length > 0 && `${plural(running.length, "job")} had started to run, and so stayed.`,
    unknown.length > 0 && `${plural(unknown.length, "job")} had already left the queue.`,
    remark,
  ].filter(Boolean);
  const first = changed.length > 0 ? `${plural(changed.length, "job")} ${what}.` : "Nothing was changed.";
  return { tone: changed.length > 0 && remarks.length === 0 ? "good" : "warn", text: [first, ...remarks].join(" ") };
}
