import { onTestFinished, vi } from "vitest";
import { emailTask } from "../../src/mail/task.js";
import { EMAIL_TASK } from "../../src/model/built-in-tasks.js";
import { newJobId } from "../../src/model/job-id.js";
import { deliveryOf, reportOf } from "../../src/worker/verdict.js";
import { startRelay } from "./relay.js";

export const MAIL = { email: "ada@example.com", subject: "Hello", message: "<p>Hello</p>" };

/** The mail task, closed when the test ends. `send` makes one attempt, as the worker would. */
export function makeMailer(variables, home = "/home/app/.jobq") {
  const task = emailTask({ name: EMAIL_TASK, policy: {}, home, variables });
  onTestFinished(() => task.close());
  const send = async (data = {}, job = {}, signal = new AbortController().signal) => {
    const record = { id: newJobId(), taskName: EMAIL_TASK, queue: "default", attempts: 1, createdAt: Date.now() };
    const sent = { ...record, data: JSON.stringify({ ...MAIL, ...data }), ...job };
    const outcome = await task.run({ job: sent, signal });
    return { ...outcome, delivery: deliveryOf({ ...sent, ...reportOf(sent, outcome) }, task, outcome) };
  };
  return { task, send };
}

/** A well-behaved relay, stopped when the test ends. */
export async function goodRelay(options = {}) {
  const relay = await startRelay(options);
  onTestFinished(() => relay.stop());
  return relay;
}

export function fakeClock(toFake) {
  vi.useFakeTimers({ toFake });
  onTestFinished(() => vi.useRealTimers());
}
