// Random sequences of operations, each checked against the model. MODEL_SEED and MODEL_TRIALS choose other and more of them.
import "../admin/move/no-claim-wait.js";
import { expect, test } from "vitest";
import { Random } from "../torture/rig/random.js";
import { onBackends } from "../worker/backends.js";
import { simulateClock } from "./clock.js";
import { drain, OPERATIONS, WEIGHTS } from "./operations.js";
import { makeWorld, type World } from "./world.js";

const { MODEL_SEED: seed = "1", MODEL_TRIALS: trials = "3" } = process.env;
const OPERATIONS_PER_TRIAL = 80;
const DRAWS = Object.keys(OPERATIONS).flatMap((name) => Array(WEIGHTS[name] ?? 1).fill(name));

async function checkListing({ queue, model }: World) {
  const jobs = await queue.getJobs();
  model.check(
    jobs.map(({ id, taskName, taskData, state }) => {
      const { subject, label } = taskData as Record<string, string>;
      return { id, taskName, label: subject ?? label, isFailed: state === "failed" };
    }),
  );
}

onBackends(["the file store", "SQLite", "PostgreSQL", "MariaDB", "Redis"], (_, backend, connection) => {
  test.for(Array.from({ length: Number(trials) }, (_, index) => index + 1))(
    `everyone gets what they must, once and not early, in sequence %i of seed ${seed}`,
    async (trial) => {
      const random = new Random(seed).fork(backend).fork(trial);
      const world = await makeWorld(connection(), `trial${trial}`, random, await simulateClock(connection()));
      const log: string[] = [];
      try {
        while (log.length < OPERATIONS_PER_TRIAL) {
          const name = random.pick(DRAWS);
          log.push(name);
          const details = await OPERATIONS[name](world);
          log.splice(-1, 1, ...(details === undefined ? [] : [`${name} ${details}`]));
          await checkListing(world);
        }
        await drain(world);
        await checkListing(world);
      } catch (error) {
        error.message += `\n${world.model.violations.join("\n")}\nafter:\n  ${log.join("\n  ")}`;
        throw error;
      }
      expect(world.model.deliveries).toBeGreaterThan(0);
    },
  );
});
