const { Job, JobQueue } = require("../../../dist/index.js");
const { homeOf } = require("./home.js");

const NO_OP = "Do Nothing";

exports.add = (plan, payloads) => {
  const task = plan.mail ? "Send Email" : NO_OP;
  const options = plan.mail?.bulk ? { queue: "bulk" } : {};
  return withQueue(plan, (queue) =>
    queue.addJobs(
      payloads.map((data) => new Job(task, data)),
      options,
    ),
  );
};

exports.drain = (plan, handle) =>
  withQueue(plan, (queue) => queue.executeJobs(plan.mail?.bulk ? {} : { concurrency: plan.concurrency }), handle);

/** Makes `jobs` claims of `concurrency` jobs each, and returns their times in milliseconds. Settling is not timed. */
exports.claim = (plan) =>
  withQueue(plan, async (queue) => {
    const { driver, queues } = await queue.connection.scope();
    const times = [];
    while (times.length < plan.jobs) {
      const start = performance.now();
      const claims = await driver.claim({ queues, limit: plan.concurrency });
      times.push(performance.now() - start);
      await driver.settle(claims.map((claim) => ({ claim, action: "finish", job: claim.job })));
    }
    return times;
  });

/** Leaves `jobs` keys kept, as that many finished jobs would have. */
exports.keepKeys = (plan) =>
  withQueue(plan, async (queue) => {
    const { driver } = await queue.connection.scope();
    const until = Date.now() + 7 * 24 * 3600 * 1000;
    const receipts = Array.from({ length: plan.jobs }, (_, n) => ({
      key: { name: `kept-${n}`, id: `job_${n}`, until },
    }));
    while (receipts.length > 0) await driver.record(receipts.splice(-50_000));
    return plan.jobs;
  });

exports.count = (plan) =>
  withQueue(plan, async (queue) => {
    const counts = await queue.counts();
    return counts.reduce((sum, { pending, delayed, running, failed }) => sum + pending + delayed + running + failed, 0);
  });

/** jobq sends mail itself, so no handler sees it. Its history tells whom it wrote to. */
exports.mailed = (plan) =>
  withQueue(plan, async (queue) => {
    const recipients = [];
    for await (const entry of queue.history()) if (entry.state === "done") recipients.push(...entry.recipients);
    return recipients;
  });

async function withQueue(plan, work, handle = () => {}) {
  const queue = new JobQueue({ home: homeOf(plan), tasks: { [NO_OP]: handle } });
  const result = await work(queue);
  await queue.close();
  return result;
}
