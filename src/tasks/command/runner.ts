import type { Attempt, Outcome, TaskSetup } from "../../model/task.js";
import { taskEnvironment } from "../process/environment.js";
import type { Runner } from "../process/lazy.js";
import { executableOf, type Program, ProgramRunner } from "./program-runner.js";

/** Runs a command of config.json in the home, with the job's data as its input. */
export class CommandRunner implements Runner {
  readonly #programs = new ProgramRunner();
  readonly #program: Program;

  constructor(setup: TaskSetup, command: readonly string[]) {
    this.#program = { task: setup.name, command, cwd: setup.home, env: taskEnvironment(setup) };
  }

  run(attempt: Attempt): Promise<Outcome> {
    return this.#programs.run({ ...this.#program, input: attempt.job.data }, attempt);
  }

  async diagnose(): Promise<string> {
    return executableOf(this.#program).describe();
  }

  close(): Promise<void> {
    return this.#programs.close();
  }
}
