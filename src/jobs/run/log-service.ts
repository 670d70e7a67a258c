import { HOUR } from "../../util/duration.js";
import type { AttemptLog, RunningJob } from "../../worker/running-job.js";
import { Repeater, type Service } from "../../worker/service.js";
import { LogTrimmer } from "../logs/trim.js";
import { LogWriter } from "../logs/writer.js";
import type { RunContext } from "./context.js";

/** Opens the log of each attempt, and keeps all the logs within their age and their total size. */
export class LogService implements Service {
  readonly #home: string;
  readonly #trimmer: LogTrimmer;
  readonly #repeater: Repeater;

  constructor(run: RunContext) {
    const { home, keepHistory } = run.connection().config;
    this.#home = home;
    this.#trimmer = new LogTrimmer(home, keepHistory);
    this.#repeater = new Repeater(run.clock, Math.min(HOUR, this.#trimmer.period), () => this.#trimmer.sweepIfDue());
  }

  start(): void {
    this.#trimmer.sweepIfDue();
    this.#repeater.start();
  }

  async stop(): Promise<void> {
    await this.#repeater.stop();
    await this.#trimmer.idle();
  }

  openLog({ job, startedAt }: RunningJob): AttemptLog {
    return new LogWriter(this.#home, job, startedAt, (bytes) => this.#trimmer.logged(bytes));
  }
}
