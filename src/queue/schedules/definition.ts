// A schedule as config.json defines it.

import { namesPhpClass } from "../../codec/laravel.js";
import { readSchedule, type ScheduleSettings } from "../../config/schedules.js";
import { connectionConfig, type Settings } from "../../config/settings.js";
import type { JobRecord } from "../../model/job.js";
import { InputError, isJobqError, SettingsError } from "../../util/errors.js";
import { isObject } from "../../util/objects.js";
import { draftJob } from "../add/draft.js";
import { Job } from "../job.js";
import type { Connection } from "../wiring/connection.js";
import { queueNamed } from "../wiring/queues.js";

/** A connection, with the settings and tasks that a watching run may have reloaded since it was opened. */
export type Setup = Pick<Connection, "config" | "capabilities" | "settings" | "tasks">;

/** Runs `read`, and reports what it finds wrong as a fault in this schedule's settings. */
export function inSchedule<T>({ configPath }: Settings, name: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (!isJobqError(error)) throw error;
    const fault = error.message.includes(`schedules.${name}`) ? error.message : `schedules.${name}: ${error.message}`;
    const advice = ["This schedule adds no job until that is corrected. Nothing else is affected."];
    if (error.advice && !error.advice.startsWith("Nothing was queued")) advice.unshift(error.advice);
    throw new SettingsError(`${configPath}: ${fault}`, advice.join(" "), { cause: error });
  }
}

/** Checks all but the expression and the zone, which are slow to read. Throws a SettingsError. */
export function checkedSchedule(setup: Setup, name: string): ScheduleSettings {
  const { settings, tasks } = setup;
  return inSchedule(settings, name, () => {
    const schedule = readSchedule(settings, name);
    if (schedule.connection !== undefined) connectionConfig(settings, schedule.connection);
    if (!belongsHere(setup, name)) return schedule;
    const unknown = [schedule.task, ...schedule.then].find((task) => !tasks.find(task) && !isLaravels(setup, task));
    if (unknown !== undefined) throw new InputError(tasks.whyUnknown(unknown).message);
    jobOf(schedule, setup);
    return schedule;
  });
}

export function jobOf({ name, task, data, then, queue }: ScheduleSettings, setup: Setup, key?: string): JobRecord {
  return { ...draftJob(Job.fromJson(task, data), { then, queue, key }, setup), scheduledBy: name };
}

export function jobQueueOf({ queue }: ScheduleSettings, setup: Setup): string {
  return queueNamed(queue ?? setup.config.queue, setup);
}

/** Whether the task is a class that only Laravel's worker runs. */
export function isLaravels({ tasks, capabilities }: Setup, task: string): boolean {
  return capabilities.sharesWithLaravel && namesPhpClass(task) && !tasks.find(task);
}

export function namedConnection({ schedules }: Settings, name: string): string | undefined {
  const schedule = schedules.get(name);
  return isObject(schedule) && typeof schedule.connection === "string" ? schedule.connection : undefined;
}

/** False only if the schedule names another connection. `keeper.ts` places a schedule that names none. */
export function belongsHere({ config, settings }: Setup, name: string): boolean {
  const connection = namedConnection(settings, name);
  if (connection === undefined) return true;
  if (config.name !== connection) return false;
  return config.path === connectionConfig({ ...settings, file: settings.usual.file }, connection).path;
}
