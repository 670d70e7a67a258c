// What a search costs in a long history, and what it costs the dashboard's other visitors.
import { execFile } from "node:child_process";
import { appendFileSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import type { Side } from "./contests.js";
import { pageTime } from "./dashboard.js";
import { median } from "./report.js";
import { jobq, type StockedHome, sharedHome } from "./stock.js";
import type { Conditions } from "./trial.js";

const DAYS = 25;
const DAY = 86_400_000;
const RUNS = 5;
/** It has one mail, so a search cannot stop early. */
const WANTED = addressOf(7);

const filled = new Set<string>();

export function historySearch(mails: number): Side {
  return async (conditions) => {
    const home = await homeWithHistory(mails, conditions);
    return searchTime(() => jobq(home, ["history", "--to", WANTED], conditions));
  };
}

export function grepSearch(mails: number): Side {
  return async (conditions) => {
    const folder = ledgerOf(await homeWithHistory(mails, conditions));
    const files = readdirSync(folder).flatMap((name) => (name.startsWith("history-") ? join(folder, name) : []));
    const options = { env: { PATH: process.env.PATH, LC_ALL: "C" }, signal: conditions.signal };
    return searchTime(async () => (await promisify(execFile)("grep", ["-F", WANTED, ...files], options)).stdout);
  };
}

/** The page of stored jobs, with or without another visitor who searches the history again and again. */
export function pageBesideSearch(mails: number, isSearched: boolean): Side {
  return async (conditions) => {
    const { home, plan } = await homeWithHistory(mails, conditions);
    const search = isSearched ? `history?search=${WANTED}` : undefined;
    return pageTime(home, plan, conditions, "jobs", "Send Email", search);
  };
}

async function searchTime(search: () => Promise<string>): Promise<number> {
  const times: number[] = [];
  while (times.length < RUNS) {
    const started = performance.now();
    if (!(await search()).includes(WANTED)) throw new Error(`the search did not find ${WANTED}`);
    times.push(performance.now() - started);
  }
  return median(times);
}

async function homeWithHistory(mails: number, conditions: Conditions): Promise<StockedHome> {
  const home = await sharedHome({ jobs: 100, group: `history of ${mails}` }, conditions);
  if (filled.has(home.home)) return home;
  filled.add(home.home);
  mkdirSync(ledgerOf(home), { recursive: true });
  const perDay = Math.ceil(mails / DAYS);
  for (let day = 0; day < DAYS; day++) {
    const start = (Math.floor(Date.now() / DAY) - DAYS + day) * DAY;
    const path = join(ledgerOf(home), `history-${new Date(start).toISOString().slice(0, 10)}.jsonl`);
    const lines = Array.from({ length: perDay }, (_, index) => entryOf(day * perDay + index, start + index));
    writeFileSync(path, '{"jobqLedger":1}\n');
    appendFileSync(path, lines.join(""));
  }
  return home;
}

function entryOf(number: number, at: number): string {
  const [address, hex] = [addressOf(number), number.toString(16)];
  const reply = `250 2.0.0 Ok: queued as ${hex.padStart(10, "4").toUpperCase()}`;
  const job = { id: `job_${hex.padStart(14, "6")}.00000000`, taskName: "Send Email", queue: "default" };
  const ending = { state: "done", attempts: 1, createdAt: at, finishedAt: at };
  const mail = { subject: `Your invoice ${number}`, from: "shop@example.com", account: "default" };
  const people = { recipients: [address], deliveries: [{ address, state: "sent", at, reply }] };
  return `${JSON.stringify({ ...job, ...ending, ...mail, ...people, messageId: `<${hex.padStart(32, "a")}@example.com>`, reply })}\n`;
}

function addressOf(number: number): string {
  return `customer${number}@example.org`;
}

function ledgerOf({ home }: StockedHome): string {
  return join(home, "jobs.json.ledger");
}
