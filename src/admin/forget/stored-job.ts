// Where a person stands in one job, and the job without them.
import { mailboxesIn, withRecipientsReplaced } from "../../mail/index.js";
import { isMailTask } from "../../model/built-in-tasks.js";
import { type Delivery, wentOut } from "../../model/history.js";
import { type JobRecord, withEvent } from "../../model/job.js";
import { unlessThrows } from "../../util/errors.js";
import type { Person } from "./person.js";

/** A mailing's mail belongs to its To, so its cc and bcc go with it, unless someone has it already. */
export function isTheirs(job: JobRecord, deliveries: readonly Delivery[], person: Person): boolean {
  const isUnsentMailing = job.mailing !== undefined && !deliveries.some(wentOut);
  const addressees = deliveries.filter(({ copy }) => !copy);
  return (
    person.isAloneIn(deliveries) || (isUnsentMailing && person.isAloneIn(addressees)) || isLastAddressee(job, person)
  );
}

/** Those who had the mail before an edit took them off it are on record, and are no longer sent anything. */
function isLastAddressee({ taskName, data }: JobRecord, person: Person): boolean {
  const [first, second] = isMailTask(taskName) ? mailboxesIn(data) : [];
  return first !== undefined && !second && person.is(first);
}

export function mentions({ data, ...job }: JobRecord, person: Person): boolean {
  return person.isIn(job) || person.isIn(unlessThrows(() => JSON.parse(data)));
}

/** A mail's body and a task's data are left as they are: changing them would change what the job does. */
export function without(job: JobRecord, person: Person): JobRecord {
  const { errors, timeline, output, postponed, progress } = job;
  const record = person.takenOutOf({ errors, timeline, output, postponed });
  if (!isMailTask(job.taskName)) return { ...job, ...record };
  const data = withRecipientsReplaced(job.data, new Map([[person.key, []]]));
  const edited = { ...job, ...record, ...person.takenOutOf({ progress }), data };
  return data === job.data ? edited : withEvent(edited, { at: Date.now(), event: "forgotten" });
}
