// Adds one to a count in a file, again and again, under a lock that it parks in between.

import { closeSync, openSync, readFileSync, writeSync } from "node:fs";
import { ParkingLock } from "../../../src/drivers/file/parking-lock.js";

const [path, rounds] = process.argv.slice(2);
const lock = new ParkingLock(path, { access: () => ({ mode: 0o600, uid: -1, gid: -1 }) });

process.once("message", async () => {
  const counter = openSync(`${path}-count`, "r+");
  const names = new Set();
  for (let round = 0; round < Number(rounds); round++) {
    if (!lock.tryTake()) await lock.take();
    writeSync(counter, String(Number(readFileSync(`${path}-count`, "utf8")) + 1), 0);
    names.add(lock.owner);
    lock.release(true);
  }
  lock.close();
  closeSync(counter);
  process.send({ timesAsked: names.size - 1 }, () => process.disconnect());
});
process.send("ready");
