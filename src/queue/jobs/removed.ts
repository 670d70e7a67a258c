// On a broker, a failed job that was removed looks just like one that was retried and now waits. So that a removed job
// keeps no schedule or notice waiting, the note that names it is told.
import { capabilitiesOf } from "../../model/capabilities.js";
import type { Driver } from "../../model/driver.js";
import type { JobRecord } from "../../model/job.js";
import { isNotice, NOTICE_NOTE, type NoticeNote } from "../notices/state.js";
import type { AddedJob } from "../run/added-job.js";
import { Note } from "../run/note.js";
import { SCHEDULE_NOTE, type ScheduleNote } from "../schedules/definition.js";

/** The id under which a schedule or a notice knows this job: that of its chain's first step. */
export function addedIdOf(job: JobRecord): string | undefined {
  return job.scheduledBy !== undefined || isNotice(job) ? (job.chain?.before[0]?.id ?? job.id) : undefined;
}

export async function markRemoved(driver: Driver, addedIds: readonly string[]): Promise<void> {
  if (addedIds.length === 0 || capabilitiesOf(driver).listsWaitingJobs) return;
  const marked = (job: AddedJob): AddedJob => (addedIds.includes(job.id) ? { ...job, isRemoved: true } : job);
  const texts = await driver.readNotes();
  for (const name of texts.keys()) {
    if (name.startsWith(SCHEDULE_NOTE))
      await new Note<ScheduleNote>(driver, name, texts).update(
        (note) => note && { ...note, jobs: note.jobs?.map(marked) },
      );
    else if (name.startsWith(NOTICE_NOTE))
      await new Note<NoticeNote>(driver, name, texts).update(
        (note) => note && { ...note, last: note.last && marked(note.last) },
      );
  }
}
