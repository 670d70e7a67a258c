import { compact } from "../codec/json/scan.js";
import { parseJson } from "../codec/json/syntax.js";
import { parseData, stringifyData } from "../codec/json/values.js";
import { loadSettings } from "../config/settings.js";
import { checkOptions } from "../util/objects.js";
import { runOnce } from "../worker/run-once.js";
import { draftJob } from "./add/draft.js";
import { Tasks } from "./wiring/tasks.js";

/** A task's name, and the data to run it with. */
export class Job<Name extends string = string, Data = unknown> {
  readonly #taskName: Name;
  readonly #taskData: Data;
  #json: string | undefined;

  /** `taskData` is anything that JSON can hold, or a BigInt. */
  constructor(taskName: Name, taskData: Data = {} as Data) {
    this.#taskName = taskName;
    this.#taskData = taskData;
  }

  /** A job whose data is this JSON text, kept digit for digit. */
  static fromJson<Name extends string>(taskName: Name, json: string): Job<Name> {
    parseJson(json);
    const job = new Job<Name>(taskName);
    job.#json = compact(json);
    return job;
  }

  getTaskName(): Name {
    return this.#taskName;
  }

  getTaskData(): Data {
    return this.#json === undefined ? this.#taskData : (parseData(this.#json) as Data);
  }

  /** The data as the JSON text that is stored. */
  getTaskJson(): string {
    return this.#json ?? stringifyData(this.#taskData);
  }

  /** Runs the job now, once, without a queue. Rejects unless it is done. */
  async execute(options: { home?: string } = {}): Promise<void> {
    checkOptions(options, ["home"], "execute");
    const tasks = new Tasks(loadSettings(options));
    await tasks.use(() => runOnce(draftJob(this, {}, { tasks }), tasks));
  }
}
