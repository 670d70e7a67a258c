import { onTestFinished, vi } from "vitest";
import { EMAIL_TASK, emailTask } from "../../src/mail/task.js";
import { newJobId } from "../../src/model/job.js";
import { startRelay } from "./relay.js";

export const MAIL = { email: "ada@example.com", subject: "Hello", message: "<p>Hello</p>" };

/** The mail task, closed when the test ends. `send` makes one attempt, as the worker would. */
export function makeMailer(variables, home = "/home/app/.jobq") {
  const task = emailTask({ name: EMAIL_TASK, policy: {}, home, variables });
  onTestFinished(() => task.close());
  const send = (data = {}, job = {}, signal = new AbortController().signal) => {
    const record = { id: newJobId(), taskName: EMAIL_TASK, queue: "default", attempts: 1, createdAt: Date.now() };
    return task.run({ job: { ...record, data: JSON.stringify({ ...MAIL, ...data }), ...job }, signal });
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
