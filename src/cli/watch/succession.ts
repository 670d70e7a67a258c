// New code, or another connection, takes a new process. Node cannot replace its own, and a shell or a service manager
// knows only the first. So the first process stays, starts each successor, and ends when the last one does.
import { type ChildProcess, spawn } from "node:child_process";
import { stableLauncher } from "../../queue/cron/launcher.js";
import type { Outdated } from "../../queue/run/events.js";
import { MINUTE } from "../../util/duration.js";
import { EXIT } from "../exit.js";
import { complain } from "../output/streams.js";
import { REPLACED } from "../signals.js";
import { type Order, SUCCESSOR, type WatchMessage } from "./messages.js";

/** How long a successor has to get ready, and how long after a failure the next is tried. */
const PATIENCE = MINUTE / 2;
const CHANGE: Record<Outdated, string> = { upgrade: "the new version", connection: "the changed connection" };

export class Succession {
  /** Stops the jobs of the first process. */
  readonly signal: AbortSignal;
  /** Found at the start, since after an upgrade the links lead to other files than this process's. */
  readonly #launcher = stableLauncher();
  readonly #exits: Promise<void>[] = [];
  /** Makes the process that takes the jobs now stop taking them. */
  #retire: (reason?: string) => void;
  #current: ChildProcess | undefined;
  #candidate: ChildProcess | undefined;
  #retry: NodeJS.Timeout | undefined;
  #complaint: string | undefined;
  #exitCode: number | undefined;
  #isOver = false;

  constructor() {
    const own = new AbortController();
    this.signal = own.signal;
    this.#retire = (reason): void => own.abort(reason);
  }

  get hasSuccessor(): boolean {
    return this.#current !== undefined;
  }

  /** The current process goes on until its successor is ready, so a broken upgrade stops no job. */
  replace(cause: Outdated): void {
    if (this.#isOver) return;
    this.#dropCandidate();
    const { node, jobq } = this.#launcher;
    const child = spawn(node, [...process.execArgv, jobq, ...process.argv.slice(2)], {
      env: { ...process.env, [SUCCESSOR]: "1" },
      stdio: ["ignore", "inherit", "inherit", "ipc"],
    });
    this.#candidate = child;
    this.#retry = setTimeout(() => this.#failed(child, cause, "it does not get ready"), PATIENCE);
    child.on("message", (report: WatchMessage) => {
      if (report.kind === "ready") this.#promote(child, cause);
      else if (report.kind === "refused") this.#failed(child, cause, report.reason);
      else if (child === this.#current) this.replace(report.cause);
    });
    child.on("error", (error) => this.#failed(child, cause, error.message));
    const exit = new Promise<void>((exited) => {
      child.on("close", (code, signal) => {
        this.#failed(child, cause, `it ends with ${signal ?? `exit code ${code}`}`);
        if (child === this.#current) {
          this.#exitCode = code ?? EXIT.bug;
          this.stop();
        }
        exited();
      });
    });
    this.#exits.push(exit);
  }

  stop(): void {
    this.#isOver = true;
    this.#dropCandidate();
    this.#retire();
  }

  /** Call this once the first process's own jobs are over. Resolves to the last successor's exit code, if there was one. */
  async ended(): Promise<number | undefined> {
    if (!this.hasSuccessor) this.stop();
    for (let exit = this.#exits.shift(); exit; exit = this.#exits.shift()) await exit;
    return this.#exitCode;
  }

  #promote(child: ChildProcess, cause: Outdated): void {
    if (child !== this.#candidate) return;
    clearTimeout(this.#retry);
    this.#candidate = this.#complaint = undefined;
    this.#current = child;
    complain(`switching to ${CHANGE[cause]}`);
    this.#retire(REPLACED);
    this.#retire = (reason): void => order(child, { kind: "stop", reason });
    order(child, { kind: "start" });
  }

  #failed(child: ChildProcess, cause: Outdated, reason: string): void {
    if (child !== this.#candidate) return;
    this.#dropCandidate();
    const complaint = `cannot switch to ${CHANGE[cause]}: ${reason}`;
    if (complaint !== this.#complaint) complain(complaint, "This run goes on as it was, and keeps trying.");
    this.#complaint = complaint;
    this.#retry = setTimeout(() => this.replace(cause), PATIENCE);
  }

  /** A candidate has taken no job yet. */
  #dropCandidate(): void {
    clearTimeout(this.#retry);
    this.#candidate?.kill("SIGKILL");
    this.#candidate = undefined;
  }
}

/** Sending fails only if the process is gone, which its exit reports. */
function order(child: ChildProcess, message: Order): void {
  child.send(message, () => {});
}
