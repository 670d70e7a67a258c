import { html } from "hono/html";
import { type ErrorCode, isJobqError, type JobqError } from "../../index.js";
import { NotFound } from "../context.js";
import { mark } from "../parts/html.js";
import type { Page } from "../parts/layout.js";
import { sentence } from "../parts/words.js";

const PASS_ON =
  "Pass the message below to whoever looks after the server. This page comes back by itself once it is mended.";
const BAD_ADDRESS = ["This address asks for something impossible", "Choose a page from the menu.", 400] as const;

const FAULTS: Partial<Record<ErrorCode, readonly [title: string, advice: string, status: Page["status"]]>> = {
  DAMAGED_QUEUE: ["The queue’s file is damaged", PASS_ON, 503],
  UNAVAILABLE: ["The queue’s server cannot be reached", PASS_ON, 503],
  STORAGE: ["The queue cannot be read", PASS_ON, 503],
  SETTINGS: ["A setting is wrong", PASS_ON, 503],
  UNSUPPORTED: [
    "This kind of queue cannot show that",
    "Its waiting jobs are kept and counted, but cannot be looked at. They appear in History once they have run.",
    404,
  ],
  USAGE: BAD_ADDRESS,
  BAD_INPUT: BAD_ADDRESS,
};

export function explainFault({ message, advice }: Pick<JobqError, "message"> & { advice?: string }): string {
  return `${sentence(message)} ${advice ?? ""}`.trim();
}

export function faultPage(error: unknown): Page {
  const known = isJobqError(error) ? FAULTS[error.code] : undefined;
  const [title, advice, status] =
    error instanceof NotFound
      ? [error.message, error.advice, 404 as const]
      : (known ?? ["Something went wrong in jobq", "The details are in the output of jobq web.", 500 as const]);
  const body = html`<section class="card dialog" id="fault">${mark(status === 404 ? "plain" : "bad")}<h1>${title}</h1><p>${advice}</p>
    ${isJobqError(error) && html`<p class="reply">${explainFault(error)}</p>`}</section>`;
  return { title, body, status };
}
