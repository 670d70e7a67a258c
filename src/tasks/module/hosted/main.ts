// The program that hosts a module: `node module-host.js MODULE`. It runs one job at a time, as the worker asks.
import { AsyncLocalStorage } from "node:async_hooks";
import { inspect } from "node:util";
import { messageOf } from "../../../model/errors.js";
import { type JobRecord, splitTaskName } from "../../../model/job.js";
import type { Handler, Outcome } from "../../../model/task.js";
import { shorten } from "../../../util/text.js";
import { callHandler } from "../../handler.js";
import type { Reply, Request } from "../messages.js";
import { countPendingWork, waitForLeftovers } from "./leftovers.js";
import { loadMethods, type Methods } from "./methods.js";

/** The job on whose behalf a timer, callback or promise was made. */
const owner = new AsyncLocalStorage<AbortController>();
const reply = takeChannel();
let current: AbortController | undefined;
let spoiled = false;
let loading: Promise<Methods> | undefined;

printWithoutBuffering();
containStrays();
process.on("message", (request: Request) => {
  if (request.kind === "abort") current?.abort(new Error(request.reason));
  else if (spoiled) reply({ kind: "declined" });
  else serve(request.kind === "run" ? request.job : undefined);
});

async function serve(job: JobRecord | undefined): Promise<void> {
  const turn = new AbortController();
  current = turn;
  // Taken out of the arguments, so that the module does not mistake itself for the main program.
  loading ??= loadMethods(process.argv.pop() as string);
  const answer = await loading.then(
    async (methods): Promise<Reply> => {
      if (!job) return { kind: "loaded", methods: [...methods.keys()] };
      const outcome = await owner.run(turn, () => run(job, methods, turn.signal));
      return { kind: "ran", outcome, spoiled };
    },
    (error: unknown): Reply => {
      printError(error);
      return { kind: "unloadable", reason: messageOf(error).split("\n")[0] ?? "" };
    },
  );
  if (current === turn) finish(answer);
}

async function run(job: JobRecord, methods: Methods, signal: AbortSignal): Promise<Outcome> {
  const { method } = splitTaskName(job.taskName);
  const handler = methods.get(method);
  if (!handler) {
    const known = shorten([...methods.keys()].join(", "), 200);
    return { kind: "failed", reason: `the module exports no function named "${method}"; it has ${known}` };
  }
  const thrown: unknown[] = [];
  const watched: Handler = async (data, context) => {
    try {
      signal.throwIfAborted();
      await handler(data, context);
    } catch (error) {
      thrown.push(error);
      throw error;
    }
  };
  const pendingBefore = countPendingWork();
  const outcome = await callHandler(watched, { job, signal });
  // The stack is worth keeping for a real error, but not for `fail` or `retryLater`.
  if (outcome.kind === "retry" && outcome.after === undefined && !signal.aborted) thrown.forEach(printError);
  await waitForLeftovers(pendingBefore);
  return outcome;
}

function finish(answer: Reply): void {
  current = undefined;
  reply(answer);
}

/** A throw or an exit outside a job's promise ends that job, but never a later one that happens to be running. */
function containStrays(): void {
  const isFromEarlierJob = (): boolean => (owner.getStore() ?? current) !== current;
  const onStray = (error: unknown): void => {
    spoiled = true;
    if (!current || isFromEarlierJob()) return;
    printError(error);
    finish({ kind: "ran", outcome: { kind: "retry", reason: `uncaught error: ${messageOf(error)}` }, spoiled });
  };
  process.on("uncaughtException", onStray).on("unhandledRejection", onStray);

  const exit = process.exit.bind(process);
  process.on("disconnect", () => exit(0));
  process.exit = (code): never => {
    if (current && !isFromEarlierJob()) return exit(code ?? process.exitCode);
    spoiled = true;
    throw new Error("process.exit was called after its job had ended");
  };
}

/** Libraries that find `process.send` take it for their process manager's, and would talk over the replies. */
function takeChannel(): (reply: Reply) => void {
  const send = process.send?.bind(process);
  process.send = undefined;
  return (answer) => send?.(answer);
}

/** All that a job printed must be in the pipe before its reply is sent, or before it exits or spins. */
function printWithoutBuffering(): void {
  for (const stream of [process.stdout, process.stderr]) {
    (stream as { _handle?: { setBlocking?(on: boolean): void } })._handle?.setBlocking?.(true);
  }
}

function printError(error: unknown): void {
  process.stderr.write(`${inspect(error)}\n`);
}
