import assert from "node:assert/strict";
import fc from "fast-check";
import {
  encodeRecord,
  endsWithCommit,
  replayRecords,
  withoutPreallocation,
} from "../../../src/drivers/file/records.js";
import { awkwardText, mangling } from "./inputs.js";

/** A text may hold a whole record of its own, as a mail that quotes a journal would. */
const text = fc.oneof(awkwardText, fc.constant(encodeRecord(".", '[["drop","forged"]]').toString()));
const changes = fc.array(fc.tuple(fc.constant("note"), text, text), { minLength: 1, maxLength: 3 });
const commit = fc.array(changes, { minLength: 1, maxLength: 3 }).map((parts) => {
  const records =
    parts.length === 1
      ? [encodeRecord(".", JSON.stringify(parts[0]))]
      : [...parts.map((part) => encodeRecord("+", JSON.stringify(part))), encodeRecord(".", "[]")];
  return { changes: parts.flat().map((change) => [...change]), records, bytes: Buffer.concat(records) };
});
const commits = fc.array(commit, { maxLength: 5 });

const bytesOf = (some) => Buffer.concat(some.map(({ bytes }) => bytes));
const changesOf = (some) => some.flatMap(({ changes }) => changes);

function replay(bytes: Buffer) {
  const applied = [];
  const { end, damagedAt } = replayRecords(bytes, (change) => applied.push(change));
  return { end, applied, ...(damagedAt !== undefined && { damagedAt }) };
}

export const JOURNAL_PROPERTIES = {
  "a journal that is cut anywhere gives exactly its whole commits": fc.property(commits, fc.nat(), (all, cut) => {
    const bytes = bytesOf(all).subarray(0, cut % (bytesOf(all).length + 1));
    const whole = all.filter((_, index) => bytesOf(all.slice(0, index + 1)).length <= bytes.length);
    const end = bytesOf(whole).length;
    assert.deepEqual(replay(bytes), { end, applied: changesOf(whole) });
    assert.equal(endsWithCommit(bytes), end > 0 && end === bytes.length);
  }),

  "preallocated space of any length is told from the commits before it": fc.property(
    commits,
    fc.nat(5000),
    (all, room) => {
      assert.deepEqual(withoutPreallocation(Buffer.concat([bytesOf(all), Buffer.alloc(room)])), bytesOf(all));
    },
  ),

  "a last write with zeros anywhere in it is dropped, and is not taken for damage": fc.property(
    fc.tuple(commits, commit, fc.boolean(), fc.nat(), fc.nat()),
    ([synced, { records }, hadReachedClosing, from, length]) => {
      // The records before a closing one are synced before it is written, so only one group or the other is torn.
      const closing = hadReachedClosing || records.length === 1;
      const torn = Buffer.concat(closing ? records.slice(-1) : records.slice(0, -1));
      const start = from % torn.length;
      torn.fill(0, start, start + 1 + (length % (torn.length - start)));
      const bytes = Buffer.concat([bytesOf(synced), ...(closing ? records.slice(0, -1) : []), torn]);
      assert.deepEqual(replay(bytes), { end: bytesOf(synced).length, applied: changesOf(synced) });
      assert.equal(endsWithCommit(bytes), false);
    },
  ),

  "a changed byte before the last commit is reported, never passed over": fc.property(
    fc.tuple(commits, commit, commit, fc.nat(), fc.integer({ min: 1, max: 255 })),
    ([before, hit, after, at, flipped]) => {
      const damaged = Buffer.from(hit.bytes);
      damaged[at % damaged.length] ^= flipped;
      const { damagedAt, applied } = replay(Buffer.concat([bytesOf(before), damaged, after.bytes]));
      assert.ok(damagedAt >= bytesOf(before).length && damagedAt <= bytesOf(before).length + (at % damaged.length));
      assert.deepEqual(applied, changesOf(before));
    },
  ),

  "a mangled journal gives only whole commits that were written, in order": fc.property(
    fc.tuple(commits, mangling),
    ([all, mangle]) => {
      const { end, applied } = replay(mangle(bytesOf(all)));
      const kept = all.filter((_, index) => bytesOf(all.slice(0, index + 1)).length <= end);
      assert.deepEqual({ end, applied }, { end: bytesOf(kept).length, applied: changesOf(kept) });
    },
  ),
};
