import { type JobRecord, taskKey } from "../model/job.js";
import type { Task } from "../model/task.js";
import type { Running } from "./limits/concurrency.js";
import type { RunPlan } from "./run.js";
import type { SharedState } from "./shared-state.js";
import { TaskGate } from "./task-gate.js";

/** The gates of the tasks that a run has met. When the tasks are made afresh, so are their gates. */
export class Gates {
  readonly #plan: RunPlan;
  readonly #state: SharedState;
  readonly #current = new Map<Task, TaskGate>();
  /** The gates of earlier tasks, until their last jobs have ended and what those showed is published. */
  #retired: TaskGate[] = [];
  readonly #running = new Map<string, Running>();
  #version: number | undefined;

  constructor(plan: RunPlan, state: SharedState) {
    this.#plan = plan;
    this.#state = state;
    this.#version = plan.tasks.version;
  }

  get current(): TaskGate[] {
    return [...this.#current.values()];
  }

  get all(): TaskGate[] {
    return [...this.#retired, ...this.#current.values()];
  }

  find(task: Task | undefined, job: JobRecord): TaskGate | undefined {
    return task && this.#current.get(task.route?.(job) ?? task);
  }

  async open(task: Task, job: JobRecord): Promise<TaskGate> {
    const route = task.route?.(job) ?? task;
    const running = this.#running.get(taskKey(route.name)) ?? { inBulk: 0, others: 0 };
    const gate = new TaskGate(route, task.route !== undefined, this.#state, this.#plan, running);
    await gate.holds.load();
    this.#running.set(gate.key, running);
    this.#current.set(route, gate);
    return gate;
  }

  /** Takes up changed settings. Jobs in flight end at the gates that they started at. */
  async followSettings(): Promise<void> {
    const { tasks } = this.#plan;
    if (!tasks.refresh) return;
    await tasks.refresh();
    const isNew = tasks.version !== this.#version;
    if (isNew) {
      this.#version = tasks.version;
      this.#retired = this.all;
      this.#current.clear();
    }
    if (isNew || this.#retired.length > 0) await this.#dropFinished();
  }

  async #dropFinished(): Promise<void> {
    for (const gate of this.#retired.filter((gate) => gate.concurrency.isIdle && !hasNews(gate))) {
      await gate.rateLimiter?.leave();
      // A job that ended after the change may have raised a hold under the earlier settings.
      await this.current.find(({ key }) => key === gate.key)?.holds.load();
      this.#retired = this.#retired.filter((other) => other !== gate);
    }
    if (this.#retired.length === 0) await this.#plan.tasks.closeSuperseded?.();
  }
}

export function hasNews({ holds, rateLimiter }: TaskGate): boolean {
  return holds.hasNews || rateLimiter?.hasNews === true;
}
