// A drain of mail as a whole process, timed from its spawn to its exit.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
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
      // The log goes to a file, as under cron.
      const log = openSync(join(plan.folder, "log"), "a");
      defer(() => closeSync(log));
      const start = performance.now();
      const child = spawn(process.execPath, [...nodeFlags, ...args], {
        env: bareEnvironment(plan.folder),
        signal,
        stdio: ["ignore", log, "inherit"],
      });
      const [code] = await once(child, "exit");
      const time = performance.now() - start;
      if (code !== 0) throw new Error(`${trial.contender} ended with ${code}`);
      await confirmStored(0, plan, conditions);
      if ((await sink.received()) !== trial.jobs) throw new Error(`${trial.contender} did not send every mail once`);
      return time;
    });
}
