// A drain of mail as a whole process, timed from its spawn to its exit.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { homeOf } from "./contenders/home.js";
import type { Side } from "./contests.js";
import { startSink } from "./sink.js";
import { COMMAND } from "./stock.js";
import { bareEnvironment, confirmStored, staged, step, type Trial } from "./trial.js";

export function wholeRun(trial: Trial): Side {
  return (conditions) =>
    staged(trial, async (plan, defer) => {
      const { signal, nodeFlags = [] } = conditions;
      const sink = await startSink(plan.folder);
      defer(sink.stop);
      plan.smtpPort = sink.port;
      await step("fill", plan, { signal });
      const args =
        trial.contender === "jobq"
          ? [COMMAND, "--home", homeOf({ ...plan, queue: "measured" }), "run"]
          : [join(__dirname, "contenders/bare-script.js"), JSON.stringify(plan)];
      const options = { env: bareEnvironment(plan.folder), signal, maxBuffer: Number.POSITIVE_INFINITY };
      const start = performance.now();
      await promisify(execFile)(process.execPath, [...nodeFlags, ...args], options);
      const time = performance.now() - start;
      await confirmStored(0, plan, conditions);
      if ((await sink.received()) !== trial.jobs) throw new Error(`${trial.contender} did not send every mail once`);
      return time;
    });
}
