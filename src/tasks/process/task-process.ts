// A task's process, and its reaper. A worker that is killed outright cannot kill its programs, so a small shell does
// that. The shell reads from a socket whose other end the worker holds, and the system closes that end however the
// worker dies.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdtempSync, openSync, rmSync, writeFileSync } from "node:fs";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Attempt, Outcome, Variables } from "../../model/task.js";
import { SECOND } from "../../util/duration.js";
import { OutputTail } from "./output-tail.js";
import { signalSession, survivorsOf } from "./session.js";

/** How long a program that is told to stop has to clean up. */
export const KILL_GRACE = 2 * SECOND;

const MAX_SURVIVORS_NAMED = 5;

/** The launching shell's name. Output that starts with it means that the system refused to run the program. */
export const LAUNCHER = "jobq-launcher";

// A shell sends its own pid to the reaper and only then execs the program, so the reaper knows the pid however early
// the worker dies. The shell never interprets the arguments.
const LAUNCH_SCRIPT = 'echo $$ >&3 && exec "$@" 3>&-';

interface LaunchOptions {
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

  /** Sends SIGTERM to the program and every process that it started, and gives them time to end. */
  async terminate(): Promise<void> {
    signalSession(this.#session, "SIGTERM");
    await survivorsOf(this.#session, KILL_GRACE);
  }

  /**
   * Kills the program and every process that it started. The reaper cannot be used again. Describes those that run
   * on: another user's, or one that is stuck on a dead disk.
   */
  async kill(): Promise<string[]> {
    signalSession(this.#session, "SIGKILL");
    await this.reaper.close();
    return survivorsOf(this.#session, KILL_GRACE);
  }

  get #session(): number {
    return this.process.pid as number;
  }
}

/** A job whose processes outlive its attempt fails, since a retry would run beside them. */
export function withSurvivors(outcome: Outcome, survivors: readonly string[]): Outcome {
  if (survivors.length === 0 || outcome.kind === "done") return outcome;
  const named =
    survivors.slice(0, MAX_SURVIVORS_NAMED).join(", ") + (survivors.length > MAX_SURVIVORS_NAMED ? ", …" : "");
  return {
    kind: "failed",
    reason: `jobq could not stop ${named}, so the job is not retried (${outcome.reason})`,
    reasonCode: "notStopped",
    output: outcome.output,
  };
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

// When the socket closes, the last line read is the id of the Unix session to kill, or empty for none. `timeout` and
// `set -m` make further process groups in that session, which are found through /proc if it exists. The pattern needs
// 20 characters after the session id, more than a process's name can hold, so a name cannot imitate those fields.
const REAPER_SCRIPT = String.raw`
trap '' HUP INT TERM PIPE
mkfifo output || exit
echo ready
while read -r line; do session=$line; done
if [ -n "$session" ]; then
  kill -s KILL -- "-$session"
  kill -s KILL -- $(cat /proc/[0-9]*/stat | sed -n "s/.*) . [0-9]* \([0-9]*\) $session [^)]\{20,\}\$/-\1/p")
fi
rm -f input output
rmdir "$PWD"
`;

/** Kills a program if the worker dies. It serves one program at a time, and owns a private folder for its I/O. */
export class Reaper {
  /** The named pipe that carries the program's stdout and stderr. */
  readonly outputPath: string;
  /** Where the file with the program's stdin may be written. */
  readonly inputPath: string;
  /** A program writes its process id here before it starts. */
  readonly socket: Socket;
  readonly #shell: ChildProcess;
  readonly #ended: Promise<void>;
  #open = true;

  static async start(): Promise<Reaper> {
    const reaper = new Reaper(mkdtempSync(join(tmpdir(), "jobq-")));
    await reaper.#ready();
    return reaper;
  }

  private constructor(folder: string) {
    this.outputPath = join(folder, "output");
    this.inputPath = join(folder, "input");
    this.#shell = spawn("/bin/sh", ["-c", REAPER_SCRIPT], {
      cwd: folder,
      env: { PATH: `/usr/bin:/bin:${process.env.PATH ?? "/usr/local/bin"}` },
      stdio: ["pipe", "pipe", "ignore"],
      // A signal to the worker's whole process group must not kill the reaper.
      detached: true,
    });
    this.socket = this.#shell.stdin as Socket;
    this.#ended = new Promise((resolve) => this.#shell.on("exit", resolve).on("error", resolve)).then(() => {
      this.#open = false;
      rmSync(folder, { recursive: true, force: true });
    });
  }

  get usable(): boolean {
    return this.#open;
  }

  /** Forgets the current program, so that its background processes are not killed. */
  release(): void {
    this.socket.write("\n");
  }

  /** Kills the program and all that it started, unless it was released. */
  close(): Promise<void> {
    this.#open = false;
    this.socket.end();
    return this.#ended;
  }

  async #ready(): Promise<void> {
    await once(this.#shell, "spawn");
    // Writing fails only if the shell is gone, which its exit reports.
    this.socket.on("error", () => {}).unref();
    const stdout = this.#shell.stdout as Socket;
    await Promise.race([once(stdout, "data"), this.#ended]);
    stdout.destroy();
    this.#shell.unref();
    if (!this.#open) throw new Error(`mkfifo could not make ${this.outputPath}`);
  }
}
