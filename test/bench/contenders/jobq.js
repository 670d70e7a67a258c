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
