import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, rmSync, writeFileSync } from "node:fs";
import type { Variables } from "../../model/task.js";
import { SECOND } from "../../util/duration.js";
import { within } from "../../util/promises.js";
import type { Guard } from "./guard.js";
import { Output } from "./output.js";

/** How long a program that is told to stop has to clean up. */
export const GRACE = 2 * SECOND;

/** Begins the output when the system refused to run the program. */
export const LAUNCHER = "jobq-launcher";

// The process reports to the guard itself and only then becomes the program, so there is no moment at which a dying
// worker leaves it unguarded. The shell never interprets the arguments.
const LAUNCH = 'echo $$ >&3 && exec "$@" 3>&-';

export interface Launch {
  readonly command: readonly string[];
  readonly cwd: string;
  readonly env: Variables;
  /** Its standard input. */
  readonly input?: string;
  /** Opens Node's message channel to it. */
  readonly messages?: boolean;
}

export interface Exit {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
}

/** A guarded program in a session of its own, where a terminal's Ctrl-C does not reach it. */
export class Child {
  readonly exited: Promise<Exit>;

  static async start(guard: Guard, { command, cwd, env, input, messages }: Launch): Promise<Child> {
    const stdin = input === undefined ? undefined : namelessFile(guard.inputPath, input);
    let output: Output | undefined;
    try {
      output = new Output(guard.outputPath);
      const spawned = spawn("/bin/sh", ["-c", LAUNCH, LAUNCHER, ...command], {
        cwd,
        env,
        stdio: [stdin ?? "ignore", output.writeEnd, output.writeEnd, guard.socket, messages ? "ipc" : "ignore"],
        detached: true,
      });
      await once(spawned, "spawn");
      return new Child(spawned, output, guard);
    } finally {
      for (const descriptor of [stdin, output?.writeEnd]) if (descriptor !== undefined) closeSync(descriptor);
    }
  }

  private constructor(
    readonly process: ChildProcess,
    readonly output: Output,
    private readonly guard: Guard,
  ) {
    this.exited = new Promise((resolve) => process.on("exit", (code, signal) => resolve({ code, signal })));
    process.unref();
  }

  /** Signals its whole process group. */
  signal(name: NodeJS.Signals): void {
    try {
      process.kill(-(this.process.pid as number), name);
    } catch {
      // The group is already gone.
    }
  }

  /** Ends it and all that it started. The guard is used up. */
  async kill(): Promise<void> {
    this.signal("SIGKILL");
    await this.guard.close();
    // Bounded, because a process that is stuck on a dead disk outlasts even SIGKILL.
    await within(GRACE, this.exited);
  }
}

export function describeExit({ code, signal }: Exit): string {
  return signal ? `was killed by ${signal}` : `exited with code ${code}`;
}

/** Unlike a socket, a file can be opened as /dev/stdin, and is all there even if the worker dies. */
function namelessFile(path: string, content: string): number {
  try {
    writeFileSync(path, content, { mode: 0o600 });
    return openSync(path, "r");
  } finally {
    rmSync(path, { force: true });
  }
}
