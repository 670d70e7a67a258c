import { mkdirSync, mkdtempSync, realpathSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ROOT, start } from "../../support/command.js";
import { Evidence } from "./checker.js";
import { Relay } from "./relay.js";

/**
 * - `kill`: SIGKILL just before the step.
 * - `error`: the step fails with EIO.
 * - `full`: from the step on, whatever needs room fails with ENOSPC, until a worker has waited a while.
 * - `no-sync`: from the step on, every sync fails with EIO.
 * - `pause`: the process stands still before the step, until `resume`.
 */
export interface Fault {
  kind: "kill" | "error" | "full" | "no-sync" | "pause";
  step: number;
  /** If the step is a write, half of it gets through. */
  torn?: boolean;
}

/** The safeguards that can be taken out of the store, to see that the checker notices. */
export const MUTANTS = ["file sync", "folder sync", "lock"] as const;
export type Mutant = (typeof MUTANTS)[number];

/** What preload.cjs does to one process. */
export interface Plan {
  fault?: Fault;
  /** Report the steps taken, and any wait for the lock, on stderr. */
  listSteps?: boolean;
  /** Milliseconds that are added to each sync. */
  syncTime?: number;
  /** Report on stderr each copy of a job that is sent to a broker, and perhaps die before the original is deleted. */
  copies?: "report" | "die";
}

export interface SiteOptions {
  /** The file store, unless given. */
  connection?: Record<string, unknown>;
  lease?: string;
  timeout?: string;
  mutant?: Mutant;
  movesClock?: boolean;
}

export type Process = ReturnType<typeof start>;

/** One trial's world: a home with its queue, a relay, the processes at work on them, and what has been seen so far. */
export class Site {
  readonly folder = realpathSync(mkdtempSync(join(tmpdir(), "jobq-torture-")));
  readonly home = join(this.folder, "home");
  readonly queueFile = join(this.home, "var/queue/jobs.json");
  readonly relay = new Relay();
  readonly evidence = new Evidence();
  readonly options: SiteOptions;
  /** Once this is set, processes log their writes to it. */
  trace: string | undefined;
  readonly #clock = join(this.folder, "clock");
  readonly #running = new Set<Process>();

  constructor(options: SiteOptions) {
    this.options = options;
  }

  async open() {
    const { connection = { driver: "file", path: "var/queue/jobs.json" }, lease, timeout } = this.options;
    const config = {
      default: "tortured",
      connections: { tortured: { ...connection, retryAfter: lease } },
      // A job may be in flight at many faults, and the trial cannot wait out a real backoff.
      tasks: { "Send Email": { attempts: 200, backoff: [0], timeout } },
    };
    const relay = `SMTP_HOST=127.0.0.1\nSMTP_PORT=${await this.relay.listen()}\nSMTP_USER=app\nSMTP_PASS=secret\n`;
    mkdirSync(this.home);
    writeFileSync(join(this.home, "config.json"), JSON.stringify(config), { mode: 0o600 });
    writeFileSync(join(this.home, ".env"), relay, { mode: 0o600 });
    this.relay.onDelivery = (delivery) => this.evidence.deliveries.push(delivery);
    this.setClock(0);
  }

  start(args: string[], plan: Plan = {}, { env = {}, input = "" } = {}) {
    const { home, trace } = this;
    const { mutant, movesClock } = this.options;
    const TORTURE = JSON.stringify({ ...plan, home, trace, mutant, clock: movesClock && this.#clock });
    const started = start(process.execPath, ["--require", join(ROOT, "test/torture/rig/preload.cjs"), ...args], {
      env: { ...env, TORTURE, HOME: this.folder, JOBQ_HOME: home, AWS_EC2_METADATA_DISABLED: "true" },
      input,
    });
    this.#running.add(started);
    started.ended.then(() => this.#running.delete(started));
    return started;
  }

  /** Moves the clock of every process at once, to this many milliseconds from the true time. */
  setClock(offset: number) {
    writeFileSync(`${this.#clock}.next`, String(offset));
    renameSync(`${this.#clock}.next`, this.#clock);
  }

  resume() {
    writeFileSync(join(this.home, "resume"), "");
  }

  /** All are stopped before any is killed, so that none sees another die. */
  async killAll() {
    const running = [...this.#running];
    for (const signal of ["SIGSTOP", "SIGKILL"] as const) for (const { child } of running) child.kill(signal);
    await Promise.all(running.map(({ ended }) => ended));
  }

  async close() {
    await this.killAll();
    this.relay.close();
    rmSync(this.folder, { recursive: true, force: true });
  }
}
