// A scheduled chain whose last step fails, and the notice of that, under crashes. Each step writes down its id.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { BIN } from "../../support/command.js";
import { until } from "../../support/wait.js";
import type { Random } from "../rig/random.js";
import type { Plan, Site, SiteOptions } from "../rig/site.js";
import { inParallel, type Scenario, type Tally } from "../rig/tally.js";
import { LEASE_SECONDS, onEachServer, SQLITE } from "./backends.js";

const DAY = 24 * 60 * 60 * 1000;
const STEPS = ["Backup", "Verify", "Upload"];
const NOTICE = "notify.command";

export const nightly: Scenario = {
  name: "nightly",
  promise: "adds each occurrence, each step of a chain and each notice once, wherever its run is killed",
  async run(tally, { random, short }) {
    const points = Array.from({ length: await stepsOfOneNight(tally) }, (_, index) => index + 1);
    await inParallel(short ? random.sample(points, 3) : points, (step) =>
      nights(tally, `a crash at step ${step}`, {}, 1, async (site) => {
        const { signal } = await run(site, { fault: { kind: "kill", step, torn: step % 2 === 0 } }).ended;
        if (signal) tally.count("crashes");
      }),
    );
    const storm = (name: string, connection: SiteOptions["connection"]) =>
      nights(tally, name, { connection, lease: `${LEASE_SECONDS}s` }, short ? 1 : 6, async (site, night) => {
        const lanes = [1, 2].map((lane) => killInMidChain(site, random.fork(`${name} ${night}.${lane}`)));
        for (const wasKilled of await Promise.all(lanes)) if (wasKilled) tally.count("SIGKILLs of workers");
      });
    await onEachServer(tally, short, (name, server) => storm(name, server.connection));
    if (!short) await storm("SQLite", SQLITE);
  },
};

/** How many calls change a file in a night with no fault. */
async function stepsOfOneNight(tally: Tally) {
  let count = 0;
  await nights(tally, "no fault", {}, 1, async (site) => {
    const { stderr } = await run(site, { listSteps: true }).ended;
    count = JSON.parse(/torture: steps (.*)/.exec(stderr)[1]).length;
  });
  return count;
}

function nights(tally: Tally, where: string, options: SiteOptions, count: number, strike) {
  return tally.trial(where, { ...options, movesClock: true }, async (site) => {
    configure(site);
    await run(site).ended;
    for (let night = 1; night <= count; night++) {
      site.setClock(night * DAY);
      await strike(site, night);
      await until(async () => (await run(site).ended).signal === null && (await isAtRest(site)));
    }
    return check(site, count);
  });
}

function configure({ home, folder }: Site) {
  const path = join(home, "config.json");
  const record = (end: string) => [
    "sh",
    "-c",
    `echo "$JOBQ_TASK $JOBQ_JOB_ID $JOBQ_PREVIOUS_ID" >> ${folder}/ran; ${end}`,
  ];
  const task = (name: string) => [
    name,
    { command: record(name === "Upload" ? "exit 65" : ":"), attempts: 50, backoff: [0] },
  ];
  // Half a day off, so that each day by which the clock is moved brings one occurrence.
  const cron = `0 ${(new Date().getUTCHours() + 12) % 24} * * *`;
  const settings = {
    tasks: { ...Object.fromEntries(STEPS.map(task)), [NOTICE]: { attempts: 50, backoff: [0] } },
    schedules: { nightly: { cron, timezone: "UTC", task: STEPS[0], then: STEPS.slice(1) } },
    notify: { command: record(":") },
  };
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, "utf8")), ...settings }));
}

function run(site: Site, plan?: Plan) {
  return site.start([BIN, "run", "--allow-overlap"], plan);
}

async function isAtRest(site: Site) {
  const { stdout } = await site.start([BIN, "status", "--prometheus"]).ended;
  const counts = [...stdout.matchAll(/^jobq_jobs\{.*state="(?:pending|delayed|running)".*\} (\d+)$/gm)];
  return counts.length > 0 && counts.every(([, count]) => count === "0");
}

/** Kills a worker a moment after a step has started, so that it dies as it ends that step or adds the next. */
async function killInMidChain(site: Site, random: Random) {
  const goal = attemptsOf(site).length + random.between(1, STEPS.length);
  const { child, ended } = run(site);
  await until(() => child.exitCode !== null || attemptsOf(site).length >= goal);
  await pause(random.between(0, 15));
  child.kill("SIGKILL");
  return (await ended).signal !== null;
}

function attemptsOf({ folder }: Site) {
  const path = join(folder, "ran");
  const lines = existsSync(path) ? readFileSync(path, "utf8").split("\n").slice(0, -1) : [];
  return lines.map((line) => line.split(" ")).map(([task, id, previousId]) => ({ task, id, previousId }));
}

function check(site: Site, count: number) {
  const attempts = attemptsOf(site);
  const violations = [];
  for (const name of [...STEPS, NOTICE]) {
    const jobs = new Set(attempts.filter(({ task }) => task === name).map(({ id }) => id)).size;
    if (jobs !== count)
      violations.push(`${jobs < count ? "lost" : "doubled"}: ${jobs} jobs of ${name} in ${count} nights`);
  }
  for (const [index, { task, previousId }] of attempts.entries()) {
    if (STEPS.indexOf(task) < 1) continue;
    const last = attempts.findLastIndex(({ id }) => id === previousId);
    if (last === -1 || last > index)
      violations.push(`out of turn: ${task} ran before the last attempt of ${previousId}`);
  }
  const acknowledged = new Set(attempts.map(({ id }) => id)).size;
  return { acknowledged, removed: 0, repeats: attempts.length - acknowledged, violations };
}
