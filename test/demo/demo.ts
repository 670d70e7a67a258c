// `npm start`: the real command and a real SMTP server on loopback, in a home that is thrown away afterwards.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import chalk from "chalk";
import { BIN, start } from "../support/command.js";
import { startRelay } from "../support/relay.js";
import { webDemo } from "./web.js";

async function demo() {
  const home = mkdtempSync(join(tmpdir(), "jobq-demo-"));
  // Without a queue file, the first add would warn that nothing runs the new queue.
  writeFileSync(join(home, "jobs.json"), "[]");
  const relay = await startRelay();

  async function jobq(...args: string[]) {
    console.log(chalk.bold(`\n$ jobq ${args.map((arg) => (/[ <]/.test(arg) ? `"${arg}"` : arg)).join(" ")}`));
    const { code, stdout, stderr } = await start(process.execPath, [BIN, ...args], {
      env: { JOBQ_HOME: home, ...relay.env },
    }).ended;
    process.stdout.write(stdout + stderr);
    if (code !== 0) throw new Error(`jobq exited with ${code}`);
  }

  try {
    console.log(`An SMTP server is listening on 127.0.0.1:${relay.port}. No mail leaves this machine.`);
    const message = "<h1>Welcome, Ada</h1><p>Your account is <b>ready</b>.</p>";
    await jobq("add", "--to", "ada@example.com", "--subject", "Welcome", "--message", message);
    await jobq("list");
    await jobq("run");
    const [mail] = relay.mails;
    if (mail === undefined) throw new Error("No mail arrived");
    console.log(chalk.bold("\nThe SMTP server received:\n"));
    console.log(mail.raw.trimEnd().replaceAll("\r", "").replace(/^/gm, "  "));
    await jobq("list");
  } finally {
    await relay.stop();
    rmSync(home, { recursive: true });
  }
}

if (process.argv.includes("--web")) webDemo();
else demo();
