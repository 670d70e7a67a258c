// A fault at each step of each act in turn, and power cuts on top of what it leaves.
import { type Actor, add, newMails, worker } from "../rig/actors.js";
import type { Random } from "../rig/random.js";
import { powerCuts, recover, watchDisk } from "../rig/recovery.js";
import type { Fault, Mutant, Plan, Site } from "../rig/site.js";
import { inParallel, type Scenario, type Tally } from "../rig/tally.js";
import { ACTS, endOf, LARGE, type Point, pointsOf } from "./acts.js";

export const crashes = atEveryStep(
  "crashes",
  "kill",
  "crashes",
  /./,
  "a crash at any step of a commit or a checkpoint",
);
export const fullDisk = atEveryStep("full-disk", "full", "full disks", /^(write|create|mkdir|rename)/, "a full disk");
export const ioErrors = atEveryStep(
  "io-errors",
  "error",
  "failed calls",
  /^(sync|write|truncate)|^(rename|unlink) /,
  "a sync, write, rename or unlink that fails",
);

function atEveryStep(name: string, kind: Fault["kind"], unit: string, calls: RegExp, what: string): Scenario {
  return {
    name,
    promise: `loses nothing to ${what}, nor to a power cut after it`,
    async run(tally, { random, short, mutant }) {
      const all = [...(await pointsOf(ACTS)), ...ACTS.map(endOf)].filter(({ call }) => calls.test(call));
      await inParallel(short ? random.sample(all, 10) : all, (point) =>
        strike(tally, point, { kind, unit, mutant, random: random.fork(point.where) }),
      );
    },
  };
}

export interface Strike {
  kind: Fault["kind"];
  /** What the table calls these faults. */
  unit: string;
  random: Random;
  mutant?: Mutant;
  /** The process that comes next, and finds what the fault left. */
  successor?: (site: Site, random: Random) => Actor;
  /** The most disks to try at each of the two moments for a power cut. */
  cuts?: number;
}

export function strike(tally: Tally, { act, step, where }: Point, options: Strike) {
  const { kind, unit, random, mutant, successor = anySuccessor, cuts = 3 } = options;
  return tally.trial(where, { mutant }, async (site) => {
    await act.prepare(site);
    const disk = watchDisk(site);
    const cutPower = async (when: string) => {
      for await (const { violations } of powerCuts(site, disk, cuts, random.fork(when))) {
        tally.count("power cuts");
        tally.blame(`${where}; power cut ${when}`, violations);
      }
    };

    const { stderr } = await act.perform(site, { fault: { kind, step, torn: random.oneIn(2) } }).ended;
    if (stderr.includes("torture: struck")) tally.count(unit);
    await cutPower("at once");
    const { signal } = await successor(site, random).ended;
    if (signal) tally.count("crashes of the next process");
    await cutPower("after the next process");
    return recover(site);
  });
}

function anySuccessor(site: Site, random: Random) {
  const fault: Fault = { kind: "kill", step: random.between(4, 24), torn: random.oneIn(2) };
  const plan: Plan = random.oneIn(3) ? {} : { fault };
  if (random.oneIn(4)) return worker(site, { concurrency: 2 }, plan);
  return add(site, random.oneIn(6) ? newMails(site.evidence, 4, LARGE) : newMails(site.evidence, 1), plan);
}
