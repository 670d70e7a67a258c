import { createRequire } from "node:module";
import { messageOf } from "../../model/errors.js";
import type { TaskSetup } from "../../model/task.js";
import { unlessAborted, within } from "../../util/promises.js";
import { Child, type Exit, GRACE } from "../process/child.js";
import { taskEnvironment } from "../process/environment.js";
import { Guard } from "../process/guard.js";
import type { Reusable } from "../process/pool.js";
import type { Reply, Request } from "./messages.js";

type Ending = Reply | ({ readonly kind: "exited" } & Exit);

export interface Answer {
  readonly reply: Ending | { readonly kind: "aborted" };
  readonly output: string | undefined;
}

/**
 * The worker's handle on a Node process that has one module loaded. A thread would be cheaper, but it cannot be
 * stopped inside `execSync` or native code, and it takes the worker with it when it crashes.
 */
export class Host implements Reusable {
  readonly #child: Child;
  #usable = true;
  #closed: Promise<void> | undefined;
  #answer: (ending: Ending) => void = () => {};

  static async start(setup: TaskSetup, path: string): Promise<Host> {
    const command = [process.execPath, createRequire(import.meta.filename).resolve("#dist/module-host"), path];
    const guard = await Guard.start();
    try {
      return new Host(
        await Child.start(guard, { command, cwd: setup.home, env: taskEnvironment(setup), messages: true }),
      );
    } catch (error) {
      await guard.close();
      throw error;
    }
  }

  private constructor(child: Child) {
    this.#child = child;
    child.process.on("message", (reply: Reply) => this.#answer(reply));
    child.process.channel?.unref();
    child.exited.then((exit) => {
      this.#usable = false;
      this.#answer({ kind: "exited", ...exit });
    });
  }

  get usable(): boolean {
    return this.#usable;
  }

  async ask(request: Request, signal: AbortSignal): Promise<Answer> {
    // Whatever it printed while idle belongs to no job.
    this.#child.output.take();
    const ending = new Promise<Ending>((resolve) => {
      this.#answer = resolve;
    });
    this.#send(request);
    const reply = await unlessAborted(signal, ending);
    if (!reply) {
      this.#send({ kind: "abort", reason: messageOf(signal.reason) });
      if (!(await within(GRACE, ending))) this.#child.signal("SIGKILL");
    }
    this.#usable &&= reply?.kind === "loaded" || (reply?.kind === "ran" && !reply.spoiled);
    return { reply: reply ?? { kind: "aborted" }, output: this.#child.output.take() };
  }

  close(): Promise<void> {
    this.#closed ??= this.#end();
    return this.#closed;
  }

  async #end(): Promise<void> {
    this.#usable = false;
    // On this it exits by itself, which lets the module's "exit" listeners flush their logs.
    if (this.#child.process.connected) this.#child.process.disconnect();
    await within(GRACE, this.#child.exited);
    await this.#child.kill();
    this.#child.output.close();
  }

  #send(request: Request): void {
    // Sending fails only if the process is gone, which its exit reports.
    this.#child.process.send(request, () => {});
  }
}
