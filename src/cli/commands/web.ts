import { once } from "node:events";
import { createRequire } from "node:module";
import { type Command, InvalidArgumentError } from "commander";
import { faultOf, VARIABLES } from "../../config/faults.js";
import { loadSettings, secretOf } from "../../config/settings.js";
import { defineCommand, queueFlags } from "../command.js";
import { stopOnSignals } from "../exit.js";
import { print, printToStderr, warn } from "../output/streams.js";

interface WebFlags {
  port?: number;
  host?: string;
  readOnly?: boolean;
}

export function webCommand(program: Command): void {
  defineCommand(program, "web", "serve a dashboard for a browser, and print its address", [
    "jobq web",
    "jobq web --port 8080 --read-only",
  ])
    .option("--port <n>", "the port (default: 7878, or any free one if that is taken)", portFlag)
    .option("--host <address>", "the address to listen on (default: 127.0.0.1)", hostFlag)
    .option("--read-only", "let nobody change anything")
    .action(serve);
}

async function serve({ port, host, readOnly }: WebFlags, command: Command): Promise<void> {
  const queue = queueFlags(command);
  const settings = loadSettings(queue);
  const fault = faultOf(settings, VARIABLES, /^JOBQ_WEB_/);
  if (fault) throw fault;
  const [token, url] = [secretOf(settings, "JOBQ_WEB_TOKEN"), settings.variables.JOBQ_WEB_URL];
  const { startDashboard }: typeof import("../../web/server.js") = createRequire(import.meta.filename)("#dist/web");
  const onFault = (error: unknown): void => printToStderr(String((error as Error).stack ?? error));
  const stopped = once(stopOnSignals(), "abort");
  const dashboard = await startDashboard({ queue, port, host, readOnly, token, url, onFault });
  print(dashboard.address);
  printToStderr(
    token
      ? "Open it once with ?token= and the value of JOBQ_WEB_TOKEN at its end. Ctrl-C stops the dashboard."
      : "Open this address in a browser. Whoever has it can see the queue. Ctrl-C stops the dashboard.",
  );
  if (!dashboard.isLocalOnly)
    warn(
      "other machines can reach the dashboard, and nothing is encrypted",
      "An SSH tunnel or an HTTPS proxy is safer.",
    );
  await stopped;
  await dashboard.close();
}

function portFlag(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("It must be a number up to 65535, or 0 for any free port.");
}

/** Node takes an empty host for every address, and an unset shell variable must not open the dashboard to the network. */
function hostFlag(text: string): string {
  if (text.trim() !== "") return text.trim().replace(/^\[(.*)\]$/, "$1");
  throw new InvalidArgumentError("It must be an address or a name of this machine.");
}
