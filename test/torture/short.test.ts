import { expect, test } from "vitest";
import { Random } from "./rig/random.js";
import { Tally } from "./rig/tally.js";
import { SCENARIOS } from "./scenarios/all.js";

// The same as `npm run torture -- --short --only NAME`.
for (const { name, promise, run } of SCENARIOS) {
  test(`jobq ${promise}`, { timeout: 300_000 }, async ({ skip }) => {
    const tally = new Tally();
    await run(tally, { random: new Random(1).fork(name), short: true });
    expect(tally.violations).toEqual([]);
    skip(tally.faults.size === 0 && tally.skipped.length > 0, `needs ${tally.skipped}`);
    expect(tally.faults.size).toBeGreaterThan(0);
  });
}
