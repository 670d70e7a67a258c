// `npm start -- --web`: the dashboard and a watching run on a shop's queue, in a home that is thrown away afterwards.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { BIN, start } from "../support/command.js";
import { addressOf } from "../support/dashboard.js";
import { startRelay } from "../support/relay.js";
import { SHOP_RELAY, stockShop } from "./shop.js";

export async function webDemo() {
  // The user's own relay and queue must play no part.
  for (const name of Object.keys(process.env)) if (/^(SMTP|JOBQ)_/.test(name)) delete process.env[name];
  const stopped = Promise.race(["SIGINT", "SIGTERM"].map((signal) => once(process, signal)));
  const home = mkdtempSync(join(tmpdir(), "jobq-demo-"));
  const relay = await startRelay(SHOP_RELAY);
  const started: ReturnType<typeof start>[] = [];
  try {
    await stockShop(home, relay.env);
    for (const args of [["web"], ["run", "--watch"]])
      started.push(start(process.execPath, [BIN, ...args], { env: { JOBQ_HOME: home } }));
    const address = await addressOf(started[0]);
    console.log(`The queue of an imaginary shop. No mail leaves this machine. Ctrl-C ends the demo.\n\n${address}\n`);
    if (process.stdout.isTTY) openInBrowser(address, home);
    await stopped;
  } finally {
    for (const { child } of started) child.kill("SIGKILL");
    await Promise.all(started.map(({ ended }) => ended));
    await relay.stop();
    rmSync(home, { recursive: true, maxRetries: 3 });
  }
}

/** Through a private file, since any user can read a program's arguments, and the address holds the token. */
function openInBrowser(address: URL, home: string) {
  const page = join(home, "open.html");
  writeFileSync(page, `<!doctype html><meta http-equiv="refresh" content="0; url=${address}">`, { mode: 0o600 });
  const opener = spawn(process.platform === "darwin" ? "open" : "xdg-open", [page], {
    stdio: "ignore",
    detached: true,
  });
  // With no browser at hand, the printed address does as well.
  opener.on("error", () => {}).unref();
}
