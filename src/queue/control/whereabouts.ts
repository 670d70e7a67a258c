import { setTimeout as pause } from "node:timers/promises";
import type { Scope } from "../status/conditions.js";
import type { RunningAt } from "./running.js";
import { standingOf } from "./standing.js";

/** A program that has just started is announced within a few of these many milliseconds. */
const POLL = 100;
const MOST_POLLS = 4;

/** Undefined unless the job is running, and its run has said where. */
export async function whereRunning(scope: Scope, id: string): Promise<RunningAt | undefined> {
  for (let polls = 0; ; polls++) {
    const { state, running } = await standingOf(scope, id);
    if (running || polls === MOST_POLLS || (state !== "running" && state !== "hidden")) return running;
    await pause(POLL);
  }
}
