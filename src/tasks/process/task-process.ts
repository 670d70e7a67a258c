import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, rmSync, writeFileSync } from "node:fs";
import type { Attempt, Variables } from "../../model/task.js";
import { SECOND } from "../../util/duration.js";
import { unlessThrows } from "../../util/errors.js";
import { within } from "../../util/promises.js";
import { OutputTail } from "./output-tail.js";
import type { Reaper } from "./reaper.js";

/** How long a program that is told to stop has to clean up. */
export const KILL_GRACE = 2 * SECOND;

/** The launching shell's name. Output that starts with it means that the system refused to run the program. */
export const LAUNCHER = "jobq-launcher";

// A shell sends its own pid to the reaper and only then execs the program, so the reaper knows the pid however early
// the worker dies. The shell never interprets the arguments.
const LAUNCH_SCRIPT = 'echo $$ >&3 && exec "$@" 3>&-';

export interface LaunchOptions {
  readonly command: readonly string[];
  readonly cwd: string;
  readonly env: Variables;
  /** The program's standard input. */
  readonly input?: string;
  /** Opens Node's IPC channel to the program. */
  readonly ipc?: boolean;
}

export interface ExitStatus {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
}

/** A running command or module host. It has its own Unix session, so a terminal's Ctrl-C does not reach it. */
export class TaskProcess {
  readonly exited: Promise<ExitStatus>;

  static async start(reaper: Reaper, { command, cwd, env, input, ipc }: LaunchOptions): Promise<TaskProcess> {
    const stdin = input === undefined ? undefined : openUnlinkedFile(reaper.inputPath, input);
    let output: OutputTail | undefined;
    try {
      output = new OutputTail(reaper.outputPath);
      const spawned = spawn("/bin/sh", ["-c", LAUNCH_SCRIPT, LAUNCHER, ...command], {
        cwd,
        env,
        stdio: [stdin ?? "ignore", output.writeEnd, output.writeEnd, reaper.socket, ipc ? "ipc" : "ignore"],
        detached: true,
      });
      await once(spawned, "spawn");
      return new TaskProcess(spawned, output, reaper);
    } finally {
      for (const descriptor of [stdin, output?.writeEnd]) if (descriptor !== undefined) closeSync(descriptor);
    }
  }

  private constructor(
    readonly process: ChildProcess,
    readonly output: OutputTail,
    private readonly reaper: Reaper,
  ) {
    this.exited = new Promise((resolve) => process.on("exit", (code, signal) => resolve({ code, signal })));
    process.unref();
  }

  /** Makes the process and its output those of this attempt, or of none. */
  reportTo(attempt: Attempt | undefined): void {
    attempt?.runsIn?.(this.process.pid);
    this.output.listener = attempt && ((bytes) => attempt.printed?.(bytes));
  }

  /** Signals the program's whole process group. */
  signal(name: NodeJS.Signals): void {
    // The group may be gone already.
    unlessThrows(() => process.kill(-(this.process.pid as number), name));
  }

  /** Kills the program and every process that it started. The reaper cannot be used again. */
  async kill(): Promise<void> {
    this.signal("SIGKILL");
    await this.reaper.close();
    // Bounded, because a process that is stuck on a dead disk outlasts even SIGKILL.
    await within(KILL_GRACE, this.exited);
  }
}

export function describeExit({ code, signal }: ExitStatus): string {
  return signal ? `was killed by ${signal}` : `exited with code ${code}`;
}

/** Input comes from a file: unlike a socket, a file can be opened as /dev/stdin, and is complete if the worker dies. */
function openUnlinkedFile(path: string, content: string): number {
  try {
    writeFileSync(path, content, { mode: 0o600 });
    return openSync(path, "r");
  } finally {
    rmSync(path, { force: true });
  }
}
