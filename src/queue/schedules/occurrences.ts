// Deals with a schedule that is new, changed or due. An idle run never loads this file, since a time zone alone would
// cost it a third of its time.

import { Cron, CronPattern } from "croner";
import type { ScheduleSettings } from "../../config/schedules.js";
import type { Driver } from "../../model/driver.js";
import { HOUR, MINUTE } from "../../util/duration.js";
import { InputError, messageOf } from "../../util/errors.js";
import { probablyMeant } from "../../util/nearest.js";
import type { Note } from "../../worker/notes.js";
import { isUnderWay } from "../jobs/chain.js";
import { type AddedJob, chainOfAdded, newKey } from "../run/added-job.js";
import type { ScheduleEvent } from "../run/events.js";
import {
  inSchedule,
  isPlanned,
  jobOf,
  ownerName,
  type ScheduleNote,
  type Setup,
  timingOf,
  zoneOf,
} from "./definition.js";
import { offerToKeep, takeOccurrence } from "./keeper.js";

/** With `catchUp` off, an occurrence that is older than this was missed. Cron's runs are late by up to a minute. */
const MAX_LATENESS_MS = 5 * MINUTE;

/** Gives the first occurrence after a time, or undefined if there is no more. */
type NextTime = (after: number) => number | undefined;

const EXAMPLE = 'It has five fields: minute, hour, day, month and weekday. "0 2 * * *" is 02:00 each day.';

export class Occurrences {
  readonly #schedule: ScheduleSettings;
  readonly #note: Note<ScheduleNote>;
  readonly #setup: Setup;
  readonly #driver: Driver;
  readonly #next: NextTime;

  /** Throws a SettingsError for a wrong expression or zone. */
  constructor(schedule: ScheduleSettings, note: Note<ScheduleNote>, setup: Setup, driver: Driver) {
    const { settings } = setup;
    this.#schedule = schedule;
    this.#note = note;
    this.#setup = setup;
    this.#driver = driver;
    this.#next = inSchedule(settings, schedule.name, () => timesOf(schedule, zoneOf(schedule, note.value, settings)));
  }

  /** Brings the schedule up to the present. Another run may be doing the same, so each step reads the note again. */
  async *advance(): AsyncGenerator<ScheduleEvent> {
    const now = Date.now();
    for (;;) {
      const note = this.#note.value;
      if (note?.adding) yield* this.#add(note.adding);
      else if (!note || !isPlanned(note, this.#schedule, Date.now())) await this.#plan(note);
      else if (note.nextAt === undefined || note.nextAt > now) return;
      else {
        const claim = await takeOccurrence(this.#setup, this.#schedule.name, note.nextAt);
        if (claim === "wait") return;
        if (claim === "ours") yield* this.#decide(note, note.nextAt);
        else await this.#note.swap({ ...note, nextAt: this.#next(claim.takenAt) });
      }
    }
  }

  /** Adds a job whatever the time. The occurrences that come while it is under way are skipped. */
  async addNow(): Promise<string> {
    const job = jobOf(this.#schedule, this.#setup);
    const earlier = this.#note.value?.jobs ?? [];
    const underWay = await this.#underWay(earlier);
    const isOver = ({ id }: AddedJob): boolean => earlier.some((old) => old.id === id) && !underWay.includes(id);
    await this.#driver.push([job]);
    const added = { id: job.id, queue: job.queue, addedAt: job.createdAt };
    await this.#note.update((note = this.#planned(undefined, Date.now())) => ({
      ...note,
      jobs: [...(note.jobs ?? []).filter((old) => !isOver(old)), added],
    }));
    return job.id;
  }

  async #plan(note: ScheduleNote | undefined): Promise<void> {
    await offerToKeep(this.#setup, this.#schedule.name);
    await this.#note.swap(this.#replanned(note, Date.now()));
  }

  async *#decide(note: ScheduleNote, dueAt: number): AsyncGenerator<ScheduleEvent> {
    const { name, catchUp } = this.#schedule;
    const now = Date.now();
    const planned = this.#planned(note, now);
    if (this.#hasRun(note, dueAt, now)) return void (await this.#note.swap(planned));
    const isMissed = !catchUp && (this.#next(now - MAX_LATENESS_MS) ?? Number.POSITIVE_INFINITY) > now;
    const [id] = isMissed ? [] : await this.#underWay(note.jobs ?? []);
    if (!isMissed && id === undefined)
      await this.#note.swap({ ...planned, adding: { key: newKey("schedule"), dueAt } });
    else if (await this.#note.swap({ ...planned, skippedAt: dueAt }))
      yield { name, outcome: isMissed ? "missed" : "skipped", dueAt: new Date(dueAt), id };
  }

  async *#add({ key, dueAt }: NonNullable<ScheduleNote["adding"]>): AsyncGenerator<ScheduleEvent> {
    const job = jobOf(this.#schedule, this.#setup, key);
    const [{ id, added } = { id: job.id, added: true }] = await this.#driver.push([job]);
    const jobs = [{ id, queue: job.queue, addedAt: job.createdAt, dueAt }];
    await this.#note.update((note) => (note?.adding?.key === key ? { ...note, adding: undefined, jobs } : note));
    if (added) yield { name: this.#schedule.name, outcome: "added", dueAt: new Date(dueAt), id };
  }

  /** The ids of those jobs whose chains are still waiting or running. */
  async #underWay(jobs: readonly AddedJob[]): Promise<string[]> {
    const ids: string[] = [];
    for (const job of jobs) {
      const chain = await chainOfAdded(this.#driver, job, this.#setup.config.keepHistory);
      if (chain && isUnderWay(chain.current)) ids.push(job.id);
    }
    return ids;
  }

  /** Whether this occurrence has already run. A run whose clock was far behind may have planned an old one again. */
  #hasRun({ jobs }: ScheduleNote, dueAt: number, now: number): boolean {
    const last = jobs?.at(-1);
    if (last?.dueAt === undefined || dueAt >= last.dueAt || last.addedAt > now) return false;
    return (this.#next(last.addedAt) ?? Number.POSITIVE_INFINITY) > now;
  }

  /** Plans the next occurrence, but not the one that has just run, to which a clock that moved back would come again. */
  #replanned(note: ScheduleNote | undefined, now: number): ScheduleNote {
    const planned = this.#planned(note, now);
    const { nextAt } = planned;
    const isRepeat = nextAt !== undefined && nextAt === note?.jobs?.at(-1)?.dueAt && nextAt - now < HOUR;
    return isRepeat ? { ...planned, nextAt: this.#next(nextAt) } : planned;
  }

  #planned(note: ScheduleNote | undefined, now: number): ScheduleNote {
    const self = ownerName(this.#setup.settings);
    const owner = note?.owner ?? self;
    const ownerZone = owner === self ? machineZone() : note?.ownerZone;
    return { ...note, timing: timingOf(this.#schedule), plannedAt: now, nextAt: this.#next(now), owner, ownerZone };
  }
}

/** With no `zone`, times are this machine's. Throws an InputError that names the schedule. */
export function timesOf({ name, cron }: ScheduleSettings, zone: string | undefined): NextTime {
  if (zone !== undefined) checkZone(name, zone);
  const wrong = (why: string): InputError => new InputError(`schedules.${name}.cron "${cron}" ${why}`, EXAMPLE);
  let times: Cron;
  try {
    // By itself, Cron would take a date for a single occurrence.
    new CronPattern(cron);
    times = new Cron(cron, { timezone: zone });
  } catch (error) {
    throw wrong(`is not a cron expression: ${messageOf(error).replace(/^CronPattern: /, "")}`);
  }
  const next: NextTime = (after) => times.nextRun(new Date(after))?.getTime();
  if (next(0) === undefined) throw wrong("names a day that never comes");
  return next;
}

export function machineZone(): string | undefined {
  const { timeZone } = new Intl.DateTimeFormat().resolvedOptions();
  return timeZone === "Etc/Unknown" ? undefined : timeZone;
}

function checkZone(name: string, zone: string): void {
  try {
    new Intl.DateTimeFormat("en", { timeZone: zone });
  } catch {
    const meant = probablyMeant(zone, Intl.supportedValuesOf("timeZone"));
    throw new InputError(
      `schedules.${name}.timezone "${zone}" is not a time zone${meant ? `; the nearest is "${meant}"` : ""}`,
      "Give a name such as Europe/Berlin or UTC.",
    );
  }
}
