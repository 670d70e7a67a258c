import { accessSync, constants } from "node:fs";
import { delimiter } from "node:path";
import { isJobqError, systemCode } from "../../model/errors.js";
import type { Attempt, Outcome, TaskSetup } from "../../model/task.js";
import { shorten } from "../../util/text.js";
import { taskEnvironment } from "../process/environment.js";
import type { Runner } from "../process/lazy.js";
import { type AdHocCommand, commandLine, readAdHocCommand } from "./ad-hoc.js";
import { ProgramRunner } from "./program-runner.js";

const LONGEST_IN_HISTORY = 1000;

/** What keeps one such command from starting is no reason for the others to wait, so it fails that job alone. */
export class AdHocRunner implements Runner {
  readonly #programs = new ProgramRunner();
  readonly #setup: TaskSetup;

  constructor(setup: TaskSetup) {
    this.#setup = setup;
  }

  async run(attempt: Attempt): Promise<Outcome> {
    let given: AdHocCommand;
    try {
      given = readAdHocCommand(attempt.job.data);
    } catch (error) {
      if (!isJobqError(error)) throw error;
      return { kind: "failed", reason: error.message };
    }
    const outcome = await this.#run(given, attempt);
    return { ...outcome, delivery: { command: shorten(commandLine(given), LONGEST_IN_HISTORY) } };
  }

  async diagnose(): Promise<string> {
    return 'is on ("allowCommands"), so anyone who can add a job can run any program as this user';
  }

  close(): Promise<void> {
    return this.#programs.close();
  }

  async #run({ command, cwd, path }: AdHocCommand, attempt: Attempt): Promise<Outcome> {
    try {
      accessSync(`${cwd}/.`, constants.X_OK);
    } catch (error) {
      const why = systemCode(error) === "EACCES" ? "this user may not enter it" : "there is no such folder";
      return { kind: "retry", reason: `cannot run in ${cwd}: ${why}` };
    }
    const { variables, name } = this.#setup;
    const PATH = [path, variables.PATH].filter(Boolean).join(delimiter);
    const env = taskEnvironment({ ...this.#setup, variables: { ...variables, PATH } });
    const outcome = await this.#programs.run({ task: name, command, cwd, env }, attempt);
    return outcome.kind === "hold" && outcome.cause === "settings"
      ? { kind: "retry", reason: outcome.reason }
      : outcome;
  }
}
