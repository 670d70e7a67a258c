// A run's part in the schedules. While none is due, it compares times and loads nothing.
import type { Driver } from "../../model/driver.js";
import type { ScheduleEvent } from "../run/events.js";
import { belongsHere, checkedSchedule, type Setup } from "./definition.js";
import { isPlanned, ownerName, SCHEDULE_NOTE, scheduleNote } from "./state.js";

export interface SchedulerObserver {
  scheduled(event: ScheduleEvent): void;
  /** A schedule could not be served. The others are. */
  failed(error: unknown): void;
}

/** Adds the jobs that are due, and returns when the next one is. */
export async function serveSchedules(
  setup: Setup,
  driver: Driver,
  texts: ReadonlyMap<string, string>,
  observer: SchedulerObserver,
): Promise<number> {
  let earliest = Number.POSITIVE_INFINITY;
  for (const name of setup.settings.schedules.keys()) {
    try {
      const schedule = checkedSchedule(setup, name);
      if (!belongsHere(setup, name)) continue;
      const note = scheduleNote(driver, name, texts);
      const { adding, nextAt = Number.POSITIVE_INFINITY } = note.value ?? {};
      if (adding || nextAt <= Date.now() || !isPlanned(note.value, schedule, Date.now())) {
        const { Occurrences } = await import("./occurrences.js");
        for await (const event of new Occurrences(schedule, note, setup, driver).advance()) observer.scheduled(event);
      }
      earliest = Math.min(earliest, note.value?.nextAt ?? earliest);
    } catch (error) {
      observer.failed(error);
    }
  }
  await forgetRemoved(setup, driver, texts);
  return earliest;
}

/** A schedule that is put back later is new, and does not catch up. Other homes on this queue may have other schedules. */
async function forgetRemoved(setup: Setup, driver: Driver, texts: ReadonlyMap<string, string>): Promise<void> {
  const { settings } = setup;
  if (settings.skipped.length > 0) return;
  for (const noteName of texts.keys()) {
    const name = noteName.slice(SCHEDULE_NOTE.length);
    if (!noteName.startsWith(SCHEDULE_NOTE) || settings.schedules.has(name)) continue;
    const note = scheduleNote(driver, name, texts);
    if (note.value?.owner === ownerName(settings)) await note.swap(undefined);
  }
}
