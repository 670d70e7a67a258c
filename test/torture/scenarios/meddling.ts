// A command is made to stand still at each of its steps in turn, while somebody else gets at the queue.
import { closeSync, openSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../../support/wait.js";
import { type Actor, acknowledge, acknowledgeRemoval, add, nameOf, newMails } from "../rig/actors.js";
import type { Random } from "../rig/random.js";
import { recover } from "../rig/recovery.js";
import type { Site } from "../rig/site.js";
import { inParallel, type Scenario, type Settings, type Tally } from "../rig/tally.js";
import { BLIND_ADD, FIRST_ADD, FIRST_RUN, type Point, pointsOf, REMOVAL, SMALL_ADD } from "./acts.js";

const WRITER_DELAY_MS = 20;

export const rivals: Scenario = {
  name: "rivals",
  promise: "loses nothing when a second writer arrives at any step of a commit or a checkpoint",
  async run(tally, settings) {
    const points = await pointsOf([FIRST_ADD, SMALL_ADD, BLIND_ADD, FIRST_RUN]);
    await sendRivals(tally, settings.short ? settings.random.sample(points, 5) : points, settings);
  },
};

export const handEdits: Scenario = {
  name: "hand-edits",
  promise: "keeps a hand edit of jobs.json that is saved during a commit or a checkpoint",
  async run(tally, settings) {
    // jobq looks for an edit and then renames. No portable call does both at once, so that one gap stays open.
    const points = (await pointsOf([SMALL_ADD, REMOVAL, FIRST_RUN])).filter(({ call }) => call !== "rename jobs.json");
    await meddle(
      tally,
      settings.short ? settings.random.sample(points, 5) : points,
      settings,
      "hand edits",
      editByHand,
    );
  },
};

export const inPlaceWriters: Scenario = {
  name: "in-place",
  promise: "loses nothing when another program empties jobs.json and writes it back a moment later",
  async run(tally, settings) {
    const points = await pointsOf([SMALL_ADD, REMOVAL, FIRST_RUN]);
    // A writer that opens the file at this step is left writing into a file that jobq has replaced.
    const renames = points.filter(({ call }) => call === "rename jobs.json");
    const chosen = settings.short ? [...new Set([...renames, ...settings.random.sample(points, 4)])] : points;
    await meddle(tally, chosen, settings, "writes in place", writeInPlace);
  },
};

export function sendRivals(tally: Tally, points: Point[], settings: Settings) {
  return meddle(tally, points, settings, "second writers", async (site) => {
    const rival = add(site, newMails(site.evidence, 1), { listSteps: true });
    await until(() => rival.output.stderr.includes("torture: waiting") || hasEnded(rival));
    site.resume();
    await rival.ended;
  });
}

type Meddler = (site: Site, point: Point, random: Random) => Promise<void>;

function meddle(tally: Tally, points: Point[], { random, mutant }: Settings, unit: string, meddler: Meddler) {
  return inParallel(points, (point) =>
    tally.trial(point.where, { mutant }, async (site) => {
      await point.act.prepare(site);
      const paused = point.act.perform(site, { fault: { kind: "pause", step: point.step } });
      const struckAt = () => /torture: struck at (.*)\n/.exec(paused.output.stderr)?.[1];
      await until(() => struckAt() || hasEnded(paused));
      // A run's steps shift with the order in which its jobs end, so this may be another call than was rehearsed.
      if (struckAt() === point.call) {
        tally.count(unit);
        await meddler(site, point, random.fork(point.where));
      }
      site.resume();
      await paused.ended;
      return recover(site);
    }),
  );
}

/** Adds an entry, and deletes one unless a run may have started on it. Editors save in place, or by a rename. */
async function editByHand({ queueFile, evidence }: Site, { act }: Point, random: Random) {
  const mails = newMails(evidence, 1);
  let entries = [...JSON.parse(readFileSync(queueFile, "utf8")), ...mails];
  if (act !== FIRST_RUN) {
    entries = entries.filter((entry) => nameOf(entry) !== "job0");
    acknowledgeRemoval(evidence, "job0");
  }
  const saved = random.oneIn(2) ? queueFile : `${queueFile}~`;
  writeFileSync(saved, JSON.stringify(entries, null, 2));
  renameSync(saved, queueFile);
  acknowledge(evidence, mails, []);
}

/** As PHP's `file_put_contents` does: the open empties the file, and jobq goes on before the text is back. */
async function writeInPlace(site: Site, _point: Point, random: Random) {
  const { queueFile, evidence } = site;
  const mails = newMails(evidence, 1);
  const text = JSON.stringify([...JSON.parse(readFileSync(queueFile, "utf8")), ...mails], null, 2);
  const written = random.oneIn(2) ? 0 : text.length >> 1;
  const file = openSync(queueFile, "w");
  writeFileSync(file, text.slice(0, written));
  site.resume();
  await sleep(WRITER_DELAY_MS);
  writeFileSync(file, text.slice(written));
  closeSync(file);
  acknowledge(evidence, mails, []);
}

function hasEnded({ child }: Actor) {
  return child.exitCode !== null || child.signalCode !== null;
}
