const { Logger, makeWorkerUtils, runOnce } = require("graphile-worker");

const logger = new Logger(() => (level, message) => level === "error" && console.error(message));

exports.add = (plan, payloads) =>
  withUtils(plan, (utils) => utils.addJobs(payloads.map((payload) => ({ identifier: plan.queue, payload }))));

exports.drain = (plan, handle) => runOnce({ ...optionsOf(plan), taskList: { [plan.queue]: handle } });

exports.count = (plan) =>
  withUtils(plan, async (utils) => {
    const { rows } = await utils.withPgClient((client) => client.query("SELECT count(*) FROM graphile_worker.jobs"));
    return Number(rows[0].count);
  });

function optionsOf({ connection, concurrency }) {
  const worker = { connectionString: connection.url, concurrentJobs: concurrency, maxPoolSize: concurrency + 1 };
  return { logger, noHandleSignals: true, preset: { worker } };
}

async function withUtils(plan, work) {
  const utils = await makeWorkerUtils(optionsOf(plan));
  const result = await work(utils);
  await utils.release();
  return result;
}
