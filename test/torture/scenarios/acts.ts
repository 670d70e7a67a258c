// Between them, these commands take every path by which the file store writes.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { type Actor, acknowledge, add, newMails, remove, worker } from "../rig/actors.js";
import { addHere, drainHere } from "../rig/recovery.js";
import { type Plan, Site } from "../rig/site.js";

export interface Act {
  name: string;
  prepare(site: Site): Promise<void>;
  perform(site: Site, plan: Plan): Actor;
}

/** Four jobs of this size make a commit of several records, and a queue that `add` does not read. */
export const LARGE = { padding: 400_000 };

const addOne = (site: Site, plan: Plan) => add(site, newMails(site.evidence, 1), plan);
const run = (site: Site, plan: Plan) => worker(site, { concurrency: 2 }, plan);
const threeWaiting = (site: Site) => addHere(site, newMails(site.evidence, 3, { keyed: true }));

export const FIRST_ADD: Act = {
  name: "the first add, which makes the folder",
  prepare: async () => {},
  perform: addOne,
};
export const SMALL_ADD: Act = { name: "an add to a small queue", prepare: threeWaiting, perform: addOne };
export const LARGE_BATCH: Act = {
  name: "a batch of several records",
  prepare: threeWaiting,
  perform: (site, plan) => add(site, newMails(site.evidence, 4, LARGE), plan),
};
const HUGE_BATCH: Act = {
  name: "a batch that is written straight into jobs.json",
  prepare: threeWaiting,
  perform: (site, plan) => add(site, newMails(site.evidence, 11, LARGE), plan),
};
export const BLIND_ADD: Act = {
  name: "an add that only appends to a large queue",
  prepare: (site) => addHere(site, newMails(site.evidence, 3, LARGE)),
  perform: addOne,
};
export const REMOVAL: Act = {
  name: "a removal",
  prepare: threeWaiting,
  perform: (site, plan) => remove(site, "job1", plan),
};
export const FIRST_RUN: Act = {
  name: "a run that starts the history and the keys",
  prepare: threeWaiting,
  perform: run,
};
const LATER_RUN: Act = {
  name: "a run that adds to the history and the keys",
  async prepare(site) {
    await threeWaiting(site);
    await drainHere(site.home, site.evidence);
    await threeWaiting(site);
  },
  perform: run,
};
const HAND_WRITTEN_RUN: Act = {
  name: "a run of a hand-written file with no ids",
  async prepare(site) {
    const mails = newMails(site.evidence, 2);
    mkdirSync(dirname(site.queueFile), { recursive: true });
    writeFileSync(site.queueFile, JSON.stringify(mails));
    acknowledge(site.evidence, mails, []);
  },
  perform: run,
};

const withAttachment = (site: Site) => newMails(site.evidence, 2, { attached: true });
const ATTACHING_ADD: Act = {
  name: "an add that stores an attachment beside the queue",
  prepare: async () => {},
  perform: (site, plan) => add(site, withAttachment(site), plan),
};
const ATTACHED_RUN: Act = {
  name: "a run that deletes an attachment after its last job",
  prepare: (site) => addHere(site, withAttachment(site)),
  perform: run,
};

export const ACTS = [
  FIRST_ADD,
  SMALL_ADD,
  LARGE_BATCH,
  HUGE_BATCH,
  BLIND_ADD,
  REMOVAL,
  FIRST_RUN,
  LATER_RUN,
  HAND_WRITTEN_RUN,
  ATTACHING_ADD,
  ATTACHED_RUN,
];

export interface Point {
  act: Act;
  step: number;
  /** Such as `sync jobs.json.journal`. */
  call: string;
  where: string;
}

/** Past the last step, where no fault strikes and the act is acknowledged. */
export function endOf(act: Act): Point {
  return { act, step: Number.MAX_SAFE_INTEGER, call: "exit", where: `${act.name}, once it has ended` };
}

const rehearsed = new Map<Act, Promise<Point[]>>();

/** Every step of these acts, found by running each once with no fault. */
export async function pointsOf(acts: Act[]) {
  for (const act of acts) if (!rehearsed.has(act)) rehearsed.set(act, rehearse(act));
  return (await Promise.all(acts.map((act) => rehearsed.get(act)))).flat();
}

async function rehearse(act: Act): Promise<Point[]> {
  const site = new Site({});
  try {
    await site.open();
    await act.prepare(site);
    const { code, stderr } = await act.perform(site, { listSteps: true }).ended;
    const calls: string[] = JSON.parse(/^torture: steps (.*)/m.exec(stderr)?.[1] ?? "[]");
    if (code !== 0 || calls.length === 0) throw new Error(`${act.name} cannot be rehearsed: ${stderr}`);
    return calls.map((call, index) => ({
      act,
      step: index + 1,
      call,
      where: `${act.name}, step ${index + 1}: ${call}`,
    }));
  } finally {
    await site.close();
  }
}
