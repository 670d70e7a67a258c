// The measured process: `node step.js STEP PLAN` prints the step's result as JSON.
//
// A contender has three functions, each of which opens the plan's queue and closes it again:
// `add(plan, payloads)`, `drain(plan, handle, payloads)` and `count(plan)`.
const assert = require("node:assert/strict");
const { addressOf, payloads } = require("./payloads.js");

const plan = { concurrency: 1, ...JSON.parse(process.argv[3]), queue: "measured" };
const contender = require(`./${plan.contender}.js`);
const payloadsOf = ({ jobs, mail }) => payloads(jobs, mail?.htmlOnly);

const steps = {
  async fill() {
    await contender.add(plan, payloadsOf(plan));
    return plan.jobs;
  },
  async add() {
    await rehearse();
    const batch = payloadsOf(plan);
    return measure(() => contender.add(plan, batch));
  },
  async drain() {
    await rehearse();
    const seen = [];
    const unstored = contender.storesNothing ? payloadsOf(plan) : undefined;
    const measures = await measure(() => drain(plan, seen, unstored));
    confirmEachRanOnce(plan.mail && contender.mailed ? await contender.mailed(plan) : seen);
    return measures;
  },
  count: () => contender.count(plan),
};

/** Loads whatever a contender loads on first use, so that the clock covers that for none of them. */
async function rehearse() {
  const rehearsal = { ...plan, queue: "rehearsal", jobs: 1 };
  await contender.add(rehearsal, payloadsOf(rehearsal));
  await drain(rehearsal, [], payloadsOf(rehearsal));
}

async function drain(plan, seen, unstored) {
  const mailer = plan.mail && !contender.mailed ? require("./mailer.js").openMailer(plan) : undefined;
  const handle = async (data) => {
    seen.push(data.email);
    if (mailer) await mailer.send(data);
  };
  await contender.drain(plan, handle, unstored);
  mailer?.close();
}

async function measure(work) {
  globalThis.syncCount = 0;
  const start = performance.now();
  await work();
  const seconds = (performance.now() - start) / 1000;
  return { seconds, syncs: globalThis.syncCount };
}

function confirmEachRanOnce(seen) {
  assert(seen.length === plan.jobs, `${plan.contender} ran ${seen.length} jobs of ${plan.jobs}`);
  const distinct = new Set(seen);
  for (let job = 0; job < plan.jobs; job++) assert(distinct.has(addressOf(job)), `${plan.contender} missed job ${job}`);
}

steps[process.argv[2]]().then((result) => console.log(JSON.stringify(result)));
