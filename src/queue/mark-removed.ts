// On a broker, a failed job that was removed looks just like one that was retried and now waits. So that a removed job
// keeps no schedule or notice waiting, the note that names it is told.

import type { AddedJob } from "../jobs/add/added-job.js";
import type { CompleteDriver } from "../model/complete-driver.js";
import { NOTICE_NOTE, type NoticeNote } from "../monitor/notices/state.js";
import { SCHEDULE_NOTE, scheduleNote } from "../schedules/state.js";
import { Notes } from "../state/notes.js";

export async function markRemoved(driver: CompleteDriver, addedIds: readonly string[]): Promise<void> {
  if (addedIds.length === 0 || driver.capabilities.listsWaitingJobs) return;
  const marked = (job: AddedJob): AddedJob => (addedIds.includes(job.id) ? { ...job, isRemoved: true } : job);
  const notes = await Notes.read(driver);
  for (const name of notes.keys(SCHEDULE_NOTE)) {
    const stored = scheduleNote(notes, name);
    if (stored.value?.jobs?.some(({ id }) => addedIds.includes(id)))
      await stored.update((note) => note && { ...note, jobs: note.jobs?.map(marked) });
  }
  for (const channel of notes.keys(NOTICE_NOTE))
    await notes
      .named<NoticeNote>(NOTICE_NOTE + channel)
      .update((note) => note && { ...note, last: note.last && marked(note.last) });
}
