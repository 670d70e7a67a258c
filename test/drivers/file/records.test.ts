import { expect, test } from "vitest";
import { encodeCommit, replayRecords } from "../../../src/drivers/file/records.js";
import { job } from "./support.js";

test("a commit with large jobs among small ones replays whole, and in order", () => {
  const large = (id) => ["add", job(id, { key: id, data: JSON.stringify('😀"\\\n'.repeat(300_001)) })];
  const changes = [large("a"), ["add", job("b")], ["drop", "a"], large("c"), large("d"), ["drop", "c"]];
  const replayed = [];
  const bytes = Buffer.concat(encodeCommit(changes).flatMap((records) => [...records]));
  expect(replayRecords(bytes, (change) => replayed.push(change))).toMatchObject({ end: bytes.length });
  expect(replayed).toEqual(changes);
});
