// The notes that earlier releases stored. Times are Unix milliseconds.
//
// Up to 0.2.0 a server had one note of each name, for all of its apps together. Today each app has notes of its own,
// and starts from the server-wide note until it has written one.

import { type Note, type NoteView, noteOf, type Upgrade } from "../../model/note.js";
import { type RouteName, routeKey } from "../../model/route.js";

/** For rate counters and holds, which every app inherits. */
export function inheritServerWide<Stored>(prefix: string): Upgrade<Stored> {
  return (own, key, notes) => {
    if (notes.mainQueue === undefined) return own;
    const old = serverWide<Stored>(notes, prefix + key);
    return noteOf(
      () => own.value ?? old.value,
      async (next) => {
        const wouldUncoverOld = next === undefined && old.value !== undefined;
        if (wouldUncoverOld && !(await old.swap(undefined))) return false;
        return own.swap(next);
      },
    );
  };
}

/** 0.2.0 also held jobs that were "similar" to a refused one, with the scope `job`. Such a hold now holds nothing. */
export function upgradeHold<Hold extends RouteName & { scope: string }>(prefix: string): Upgrade<Hold> {
  const inherit = inheritServerWide<Hold>(prefix);
  return (stored, key, notes) =>
    ignoring(upgradeRouteName(inherit(stored, key, notes), key), ({ scope }) => scope === "job");
}

/** Up to 0.3.0, a hold or an outage named its mail account only in its `task`, as in `Send Email (news)`. */
export function upgradeRouteName<Named extends RouteName>(stored: Note<Named>, key: string): Note<Named> {
  return noteOf(() => {
    const { value } = stored;
    // A note that this release wrote is stored under the key of the route that it names.
    if (value === undefined || key.startsWith(routeKey(value))) return value;
    return { ...value, account: /\((.*)\)$/.exec(value.task)?.[1] };
  }, stored.swap);
}

/** 0.3.0 did not record the limit for which jobs found no slot, so nothing tells whether such a note still holds. */
export function upgradeSlotShortage<Shortage extends { limit: unknown }>(stored: Note<Shortage>): Note<Shortage> {
  return ignoring(stored, ({ limit }) => limit === undefined);
}

function ignoring<Stored>(note: Note<Stored>, isObsolete: (stored: Stored) => boolean): Note<Stored> {
  return noteOf(() => {
    const { value } = note;
    return value === undefined || isObsolete(value) ? undefined : value;
  }, note.swap);
}

function serverWide<Stored>(notes: NoteView, name: string): Note<Stored> {
  return notes.of<Stored, Stored>({ prefix: "", isShared: true }).one(name);
}
