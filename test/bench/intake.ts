// How fast a server takes mail from Postfix's smtp-source, in mails a second. Neither side sends any on meanwhile.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";
import { freePort } from "../support/ports.js";
import { findProgram } from "../support/programs.js";
import { startPostfix } from "../support/servers/postfix.js";
import { until } from "../support/wait.js";
import { homeOf } from "./contenders/home.js";
import { SENDER } from "./contenders/payloads.js";
import type { Side } from "./contests.js";
import { COMMAND } from "./stock.js";
import { bareEnvironment, confirmStored, staged } from "./trial.js";

export function listenerIntake(jobs: number, connections: number): Side {
  return ({ signal, nodeFlags = [] }) =>
    staged({ contender: "jobq", jobs }, async (plan) => {
      const port = await freePort();
      const flags = ["--home", homeOf({ ...plan, queue: "measured" }), "--smtp", `${port}`, "--allow", "127.0.0.1"];
      const listener = spawn(process.execPath, [...nodeFlags, COMMAND, "listen", ...flags], {
        env: bareEnvironment(plan.folder),
        stdio: ["ignore", "pipe", "inherit"],
      });
      const exited = once(listener, "exit");
      const rate = await Promise.race([once(listener.stdout, "data"), exited])
        .then(() => sourceRate(port, jobs, connections, signal))
        .finally(() => listener.kill());
      await exited;
      await confirmStored(jobs, plan, { signal });
      return rate;
    });
}

export function postfixIntake(jobs: number, connections: number): Side {
  return ({ signal }) =>
    staged({ contender: "pool", jobs }, async (_, defer) => {
      const postfix = await startPostfix(await freePort(), { paused: true });
      defer(postfix.stop);
      const rate = await sourceRate(postfix.port, jobs, connections, signal);
      await until(() => postfix.log().match(/message-id=/g)?.length === jobs);
      return rate;
    });
}

/** smtp-source fails at any reply but the one that it expects. With -d it keeps its connections. */
async function sourceRate(port: number, jobs: number, connections: number, signal: AbortSignal): Promise<number> {
  const mails = ["-m", `${jobs}`, "-l", "1000", "-f", SENDER, "-t", "ada@example.com", "-M", "client.example.com"];
  const args = ["-4", "-d", "-s", `${connections}`, ...mails, `127.0.0.1:${port}`];
  const startedAt = performance.now();
  await promisify(execFile)(findProgram("smtp-source") as string, args, { signal });
  return (1000 * jobs) / (performance.now() - startedAt);
}
