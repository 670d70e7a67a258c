import { isJobqError, messageOf } from "../../model/errors.js";
import { splitTaskName } from "../../model/job.js";
import type { Attempt, Outcome, TaskSetup, Variables } from "../../model/task.js";
import { settingsHold } from "../../model/task.js";
import { unlessAborted, within } from "../../util/promises.js";
import { Child, describeExit, type Exit, GRACE, LAUNCHER } from "../process/child.js";
import { taskEnvironment } from "../process/environment.js";
import { Guard } from "../process/guard.js";
import { machineHold } from "../process/holds.js";
import type { Runner } from "../process/lazy.js";
import { withLastLine } from "../process/output.js";
import { Pool } from "../process/pool.js";
import { Program } from "./program.js";

/** EX_DATAERR in sysexits.h. */
const BAD_DATA = 65;
/** What a shell or `env` exits with when it cannot run a program. A script may use them too. */
const NOT_RUN = [126, 127];
/** How long, in milliseconds, a filter such as `tee` may go on printing after the command has exited. */
const LINGER = 250;

export class CommandRunner implements Runner {
  readonly #guards = new Pool(Guard.start);
  readonly #setup: TaskSetup;
  readonly #command: readonly string[];
  readonly #env: Variables;
  readonly #program: Program;

  constructor(setup: TaskSetup, command: readonly string[]) {
    this.#setup = setup;
    this.#command = command;
    this.#env = taskEnvironment(setup);
    this.#program = new Program(command[0] ?? "", setup.home, this.#env.PATH ?? "");
  }

  async run(attempt: Attempt): Promise<Outcome> {
    const { id, taskName } = attempt.job;
    if (`${id}${taskName}`.includes("\0")) {
      return { kind: "failed", reason: "the job's id or method holds a NUL, which cannot be passed to a command" };
    }
    return this.#guards.use((guard) => this.#runUnder(guard, attempt)).catch(machineHold);
  }

  async diagnose(): Promise<string> {
    return this.#program.describe();
  }

  close(): Promise<void> {
    return this.#guards.close();
  }

  async #runUnder(guard: Guard, { job, signal }: Attempt): Promise<Outcome> {
    const child = await Child.start(guard, {
      command: this.#command,
      cwd: this.#setup.home,
      input: job.data,
      env: {
        ...this.#env,
        JOBQ_JOB_ID: job.id,
        JOBQ_TASK: this.#setup.name,
        JOBQ_METHOD: splitTaskName(job.taskName).method,
        JOBQ_ATTEMPT: String(job.attempts),
      },
    });
    const exit = await unlessAborted(signal, child.exited);
    if (!exit) child.signal("SIGTERM");
    const silent = await within(exit ? LINGER : GRACE, Promise.all([child.exited, child.output.ended]));

    // What a success leaves in the background is its own business. What a failure leaves would run beside the retry.
    if (exit?.code === 0) guard.release();
    else await child.kill();
    const output = child.output.take();
    child.output.close();
    // Something still has this guard's pipe open, and would print into the next job's output.
    if (!silent) await guard.close();

    if (!exit) return { kind: "retry", reason: withLastLine(messageOf(signal.reason), output), output };
    return this.#judge(exit, output);
  }

  #judge(exit: Exit, output: string | undefined): Outcome {
    if (exit.code === 0) return { kind: "done", output };
    if (NOT_RUN.includes(exit.code ?? 0)) {
      try {
        this.#program.locate();
        if (output?.startsWith(`${LAUNCHER}:`)) throw this.#program.refused(output);
      } catch (error) {
        if (isJobqError(error)) return settingsHold(error);
      }
    }
    const reason = withLastLine(describeExit(exit), output);
    return { kind: exit.code === BAD_DATA ? "failed" : "retry", reason, output };
  }
}
