import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { messageOf, SettingsError } from "../../model/errors.js";
import type { Attempt, Outcome, TaskSetup } from "../../model/task.js";
import { settingsHold } from "../../model/task.js";
import { SECOND } from "../../util/duration.js";
import { describeExit } from "../process/child.js";
import { machineHold } from "../process/holds.js";
import type { Runner } from "../process/lazy.js";
import { withLastLine } from "../process/output.js";
import { Pool } from "../process/pool.js";
import { Host } from "./host.js";

const LONGEST_LOAD = 20 * SECOND;

export class ModuleRunner implements Runner {
  readonly #path: string;
  readonly #hosts: Pool<Host>;

  constructor(setup: TaskSetup, path: string) {
    this.#path = resolve(setup.home, path);
    this.#hosts = new Pool(() => Host.start(setup, this.#path));
  }

  async run(attempt: Attempt): Promise<Outcome> {
    const outcome = await this.#hosts.use((host) => this.#runOn(host, attempt)).catch(machineHold);
    return outcome ?? this.run(attempt);
  }

  async diagnose(): Promise<string> {
    const { reply, output } = await this.#hosts.use((host) =>
      host.ask({ kind: "inspect" }, AbortSignal.timeout(LONGEST_LOAD)),
    );
    await this.close();
    if (reply.kind === "loaded") return `loads ${this.#path}, which has ${reply.methods.join(", ")}`;
    if (reply.kind === "unloadable") throw this.#unloadable(reply.reason);
    if (reply.kind === "ran" && reply.outcome.kind === "retry") throw this.#unloadable(reply.outcome.reason);
    const why = reply.kind === "exited" ? `its process ${describeExit(reply)}` : "it never finishes loading";
    throw this.#unloadable(withLastLine(why, output));
  }

  close(): Promise<void> {
    return this.#hosts.close();
  }

  /** Undefined if the job was not started, and needs another host. */
  async #runOn(host: Host, { job, signal }: Attempt): Promise<Outcome | undefined> {
    const { reply, output } = await host.ask({ kind: "run", job }, signal);
    switch (reply.kind) {
      case "ran":
        return { ...reply.outcome, output };
      case "unloadable":
        return { ...settingsHold(this.#unloadable(reply.reason)), output };
      case "exited":
        return { kind: "retry", reason: withLastLine(`the module's process ${describeExit(reply)}`, output), output };
      case "aborted":
        return { kind: "retry", reason: withLastLine(messageOf(signal.reason), output), output };
      default:
        return undefined;
    }
  }

  #unloadable(why: string): SettingsError {
    return existsSync(this.#path)
      ? new SettingsError(`cannot load ${this.#path}: ${why}`, "Correct the module; `jobq doctor` tries it again.")
      : new SettingsError(
          `cannot load ${this.#path}: it does not exist`,
          "Correct the module's path in config.json. A relative path starts from the home.",
        );
  }
}
