// A worker that is killed outright cannot kill its programs, so a small shell does that. The shell reads from a socket
// whose other end the worker holds, and the system closes that end however the worker dies.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

// When the socket closes, the last line read is the id of the Unix session to kill, or empty for none. `timeout` and
// `set -m` make further process groups in that session, which are found through /proc if it exists. The pattern needs
// 20 characters after the session id, more than a process's name can hold, so a name cannot imitate those fields.
const SCRIPT = String.raw`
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
    this.#shell = spawn("/bin/sh", ["-c", SCRIPT], {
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
