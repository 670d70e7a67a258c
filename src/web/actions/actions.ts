// Everything that the dashboard can change. No action takes a task, a job's data or a command from the request.
import { plural } from "../../util/text.js";
import { inQueue, NotFound, type Visit } from "../context.js";
import type { Html, Tone } from "../parts/html.js";
import { link } from "../parts/links.js";
import { readdress, remove, retry, stop } from "./jobs.js";

export interface ActionResult {
  readonly tone: Tone;
  readonly text: string;
  /** Where to go, if not back to where the action began. */
  readonly next?: string;
}

export interface Question {
  readonly title: string;
  readonly consequence: string;
  readonly details?: Html;
  /** The words on the button. Without them, there is nothing to confirm. */
  readonly yes?: string;
  readonly isDestructive?: boolean;
}

export interface Action {
  /** For an action that a person confirms first. */
  ask?(visit: Visit): Promise<Question>;
  run(visit: Visit, form: URLSearchParams): Promise<ActionResult>;
}

const pause: Action = {
  async run({ queue, params }) {
    await queue.pause(inQueue(params));
    return { tone: "good", text: "Paused. Jobs that are running will finish, and no others will start." };
  },
};

const resume: Action = {
  async run({ queue, params }) {
    const { pauses } = await queue.resume(inQueue(params));
    if (pauses.length > 0)
      return { tone: "warn", text: "Every queue is paused, so this one still waits. Resume them all." };
    return { tone: "good", text: "Resumed. Waiting jobs will start with the next run." };
  },
};

const liftHolds: Action = {
  async run({ queue }) {
    await queue.retryJobs([]);
    return { tone: "good", text: "The next run will try the held jobs again." };
  },
};

const stopMailing: Action = {
  async ask({ queue, params }) {
    const name = params.get("name") ?? "";
    const waiting = await queue.countJobs({ mailing: name, state: ["pending", "delayed"], ...inQueue(params) });
    if (waiting === 0) return { title: "Nothing is left to stop", consequence: `No mail of “${name}” is waiting.` };
    return {
      title: `Stop the rest of “${name}”?`,
      consequence: `${plural(waiting, "mail")} will not be sent. This cannot be undone. The report will show who was left out.`,
      yes: "Stop the mailing",
      isDestructive: true,
    };
  },
  async run({ queue, params }) {
    const mailing = params.get("name") ?? "";
    const { changed } = await queue.removeJobs({ mailing, state: ["pending", "delayed"], ...inQueue(params) });
    return {
      tone: "good",
      text: `Stopped ${plural(changed.length, "mail")}. Any that was being sent just now will still go.`,
    };
  },
};

const runSchedule: Action = {
  async ask({ params }) {
    const consequence = "Its job is added now, and starts with the next run. Its usual times stay as they are.";
    return { title: `Run “${params.get("name") ?? ""}” now?`, consequence, yes: "Run it now" };
  },
  async run({ queue, params }) {
    const id = await queue.runSchedule(params.get("name") ?? "");
    return {
      tone: "good",
      text: "The job was added, and starts with the next run.",
      next: queue.info.listsWaitingJobs ? link("job", { id }) : undefined,
    };
  },
};

const ACTIONS = { pause, resume, liftHolds, retry, remove, stop, readdress, stopMailing, runSchedule };
export type ActionName = keyof typeof ACTIONS;

export function actionNamed(params: URLSearchParams): Action {
  const name = params.get("action") ?? "";
  if (Object.hasOwn(ACTIONS, name)) return ACTIONS[name as ActionName];
  throw new NotFound("The dashboard cannot do that", "Nothing was changed.");
}
