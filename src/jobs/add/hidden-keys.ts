// A key such as `welcome-ada@example.com` must stay taken after Ada is forgotten, and may not name her. No driver can
// look a key up by its hash, so such keys move to a note, which `add` asks about any key that could hold an address.

import type { CompleteDriver } from "../../model/complete-driver.js";
import type { PushOptions, PushResult } from "../../model/driver.js";
import type { KeptKey } from "../../model/history.js";
import { type JobRecord, keyToTake } from "../../model/job.js";
import type { Note, NoteKind } from "../../model/note.js";
import { EVERY_QUEUE } from "../../state/keys.js";
import { Notes } from "../../state/notes.js";
import { sha256 } from "../../util/hash.js";

/** By `hiddenKey`. */
type HiddenKeys = Record<string, Pick<KeptKey, "id" | "until">>;

const HIDDEN_KEYS: NoteKind<HiddenKeys> = { prefix: "hiddenKeys:" };

export function hiddenKey(key: string): string {
  return `sha256:${sha256(key)}`;
}

/** Keeps these keys taken by their hashes alone, and drops those that have lapsed. */
export async function hideKeys(driver: CompleteDriver, keys: readonly KeptKey[]): Promise<void> {
  await addHidden(driver, Object.fromEntries(keys.map(({ name, id, until }) => [hiddenKey(name), { id, until }])));
  await driver.record(keys.map((key) => ({ key: { ...key, until: 0 } })));
}

/** For a move. */
export async function copyHiddenKeys(source: CompleteDriver, target: CompleteDriver): Promise<void> {
  const { value } = await noteIn(source);
  if (value) await addHidden(target, value);
}

/** As `driver.push`, and it also leaves out the jobs whose keys are hidden. */
export async function pushUnlessHidden(
  driver: CompleteDriver,
  jobs: readonly JobRecord[],
  options: PushOptions,
): Promise<PushResult[]> {
  const hidden = jobs.some((job) => /@|%40/.test(keyToTake(job) ?? "")) ? (await noteIn(driver)).value : undefined;
  if (!hidden) return driver.push(jobs, options);
  const takenBy = jobs.map((job) => {
    const holder = hidden[hiddenKey(keyToTake(job) ?? "")];
    return holder && holder.until > Date.now() && holder.id !== job.id ? holder.id : undefined;
  });
  const free = jobs.filter((_, index) => takenBy[index] === undefined);
  const pushed = (free.length > 0 ? await driver.push(free, options) : []).values();
  return takenBy.map((id) => (id === undefined ? (pushed.next().value as PushResult) : { id, added: false }));
}

async function addHidden(driver: CompleteDriver, added: HiddenKeys): Promise<void> {
  await (await noteIn(driver)).update((earlier) => {
    const standing = Object.entries({ ...earlier, ...added }).filter(([, { until }]) => until > Date.now());
    return standing.length > 0 ? Object.fromEntries(standing) : undefined;
  });
}

async function noteIn(driver: CompleteDriver): Promise<Note<HiddenKeys>> {
  return (await Notes.read(driver)).of(HIDDEN_KEYS).one(EVERY_QUEUE);
}
