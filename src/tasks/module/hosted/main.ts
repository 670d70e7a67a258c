// The program that hosts a module: `node module-host.js MODULE`. It runs one job at a time, as the worker asks.
import { AsyncLocalStorage } from "node:async_hooks";
import { inspect } from "node:util";
import { messageOf } from "../../../model/errors.js";
import { type JobRecord, splitTaskName } from "../../../model/job.js";
import type { Handler, Outcome } from "../../../model/task.js";
import { shorten } from "../../../util/text.js";
import { callHandler } from "../../handler.js";
import type { HostReply, HostRequest } from "../messages.js";
import { loadMethods, type Methods } from "./methods.js";
import { countPendingWork, waitForPendingWork } from "./pending-work.js";

/** Tells which job created the running timer, callback or promise. A job is identified by its AbortController. */
const originatingJob = new AsyncLocalStorage<AbortController>();
const reply = takeOverIpcChannel();
let currentJob: AbortController | undefined;
let tainted = false;
let loading: Promise<Methods> | undefined;

printWithoutBuffering();
handleUncaughtErrors();
process.on("message", (request: HostRequest) => {
  if (request.kind === "abort") currentJob?.abort(new Error(request.reason));
  else if (tainted) reply({ kind: "declined" });
  else serve(request.kind === "run" ? request.job : undefined);
});

async function serve(job: JobRecord | undefined): Promise<void> {
  const thisJob = new AbortController();
  currentJob = thisJob;
  // The path is removed from argv, so that the module does not mistake itself for the main program.
  loading ??= loadMethods(process.argv.pop() as string);
  const answer = await loading.then(
    async (methods): Promise<HostReply> => {
      if (!job) return { kind: "loaded", methods: [...methods.keys()] };
      const outcome = await originatingJob.run(thisJob, () => run(job, methods, thisJob.signal));
      return { kind: "ran", outcome, tainted };
    },
    (error: unknown): HostReply => {
      printError(error);
      return { kind: "unloadable", reason: messageOf(error).split("\n")[0] ?? "" };
    },
  );
  if (currentJob === thisJob) finish(answer);
}

async function run(job: JobRecord, methods: Methods, signal: AbortSignal): Promise<Outcome> {
  const { method } = splitTaskName(job.taskName);
  const handler = methods.get(method);
  if (!handler) {
    const known = shorten([...methods.keys()].join(", "), 200);
    return { kind: "failed", reason: `the module exports no function named "${method}"; it has ${known}` };
  }
  const thrown: unknown[] = [];
  const recordingErrors: Handler = async (data, context) => {
    try {
      signal.throwIfAborted();
      await handler(data, context);
    } catch (error) {
      thrown.push(error);
      throw error;
    }
  };
  const pendingBefore = countPendingWork();
  const outcome = await callHandler(recordingErrors, { job, signal });
  // The stack is worth keeping for a real error, but not for `fail` or `retryLater`.
  if (outcome.kind === "retry" && outcome.after === undefined && !signal.aborted) thrown.forEach(printError);
  await waitForPendingWork(pendingBefore);
  return outcome;
}

function finish(answer: HostReply): void {
  currentJob = undefined;
  reply(answer);
}

/** A throw or an exit outside a job's promise ends that job, but never a later one that happens to be running. */
function handleUncaughtErrors(): void {
  const isFromEarlierJob = (): boolean => (originatingJob.getStore() ?? currentJob) !== currentJob;
  const onUncaught = (error: unknown): void => {
    tainted = true;
    if (!currentJob || isFromEarlierJob()) return;
    printError(error);
    finish({ kind: "ran", outcome: { kind: "retry", reason: `uncaught error: ${messageOf(error)}` }, tainted });
  };
  process.on("uncaughtException", onUncaught).on("unhandledRejection", onUncaught);

  const exit = process.exit.bind(process);
  process.on("disconnect", () => exit(0));
  process.exit = (code): never => {
    if (currentJob && !isFromEarlierJob()) return exit(code ?? process.exitCode);
    tainted = true;
    throw new Error("process.exit was called after its job had ended");
  };
}

/** Hides `process.send`: some libraries take it for a process manager's channel, and would send the worker messages. */
function takeOverIpcChannel(): (reply: HostReply) => void {
  const send = process.send?.bind(process);
  process.send = undefined;
  return (answer) => send?.(answer);
}

/** A job's output must reach the pipe before the reply is sent, and before the job exits or enters a busy loop. */
function printWithoutBuffering(): void {
  for (const stream of [process.stdout, process.stderr]) {
    (stream as { _handle?: { setBlocking?(on: boolean): void } })._handle?.setBlocking?.(true);
  }
}

function printError(error: unknown): void {
  process.stderr.write(`${inspect(error)}\n`);
}
