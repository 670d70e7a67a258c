// The schedules of config.json. Each is checked by itself, and only when it is used, so a wrong one stops nothing else.
import * as v from "valibot";
import { isName, isQueueName } from "../codec/fields.js";
import { compact, membersOf } from "../codec/json/scan.js";
import { InputError } from "../util/errors.js";
import { isObject } from "../util/objects.js";
import { checkFields, NOTIFY_WHEN, parsedBy, text } from "./schema.js";
import type { Settings } from "./settings.js";

export interface ScheduleSettings {
  readonly name: string;
  /** With one space between its fields. */
  readonly cron: string;
  readonly timezone?: string;
  readonly task: string;
  /** As JSON text, digit for digit. */
  readonly data: string;
  readonly then: readonly string[];
  readonly catchUp: boolean;
  readonly notify?: "always";
  readonly queue?: string;
  readonly connection?: string;
}

/** Leaves room, in the name of a note, for what jobq and a broker's ledger put before it. */
const MAX_NAME_LENGTH = 100;

const SCHEDULE = {
  cron: text,
  timezone: text,
  task: text,
  data: v.unknown(),
  then: parsedBy("a list of task names", (value) => {
    const tasks = [value].flat();
    return tasks.every(isName) ? tasks : undefined;
  }),
  catchUp: v.boolean("true or false"),
  notify: NOTIFY_WHEN,
  queue: parsedBy("a name with no spaces, commas or asterisks", (value) => (isQueueName(value) ? value : undefined)),
  connection: text,
};

/** Throws an InputError that names the schedule. */
export function readSchedule({ schedules, configText }: Settings, name: string): ScheduleSettings {
  const path = `schedules.${name}`;
  if (!isName(name) || name.length > MAX_NAME_LENGTH || /\p{Cc}/u.test(name))
    throw new InputError(`${path} must have a name of 1 to ${MAX_NAME_LENGTH} printable characters`);
  const { cron, task, data, then = [], catchUp = true, ...rest } = checkFields(schedules.get(name), SCHEDULE, path);
  if (cron === undefined) throw new InputError(`${path} needs "cron", such as "0 2 * * *"`);
  if (task === undefined) throw new InputError(`${path} needs "task"`);
  const member = (json: string, key: string): string => membersOf(json).get(key) ?? "";
  const json = data === undefined ? "{}" : compact(["schedules", name, "data"].reduce(member, configText.trim()));
  return { ...rest, name, cron: cron.trim().split(/\s+/).join(" "), task, data: json, then, catchUp };
}

/** Holds even for a schedule that is wrong in some other way. */
export function reportsSuccess({ schedules }: Settings, name: string): boolean {
  const schedule = schedules.get(name);
  return isObject(schedule) && schedule.notify === "always";
}
