// What the dashboard's pages cost as a file queue grows, and what an open page costs a worker.

import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { Job, JobQueue } from "../../src/index.js";
import { start } from "../support/command.js";
import { addressOf, cookieFor } from "../support/dashboard.js";
import { homeOf } from "./contenders/home.js";
import type { Contest, Side } from "./contests.js";
import { median } from "./report.js";
import { COMMAND, sharedHome } from "./stock.js";
import { bareEnvironment, type Conditions, confirmStored, type Plan, staged, step } from "./trial.js";

const WARM_UP = 30;
const REQUESTS = 31;
const PAGE_SIZE = 50;
/** As the pages' own script waits. */
const refreshWait = (took: number): number => Math.max(2000, 20 * took);

type Fetch = (path: string, expected: string) => Promise<number>;
type Address = (jobs: number, lastId: string) => [path: string, expected: string];

const WAITING_PAGES: [name: string, work: string, address: Address][] = [
  ["overview", "The overview", (jobs) => ["./", `<b>${jobs.toLocaleString("en")}</b>`]],
  ["jobs", "The first page of jobs", () => ["jobs", "Send Email"]],
  [
    "deep",
    "The last full page of jobs",
    (jobs) => [`jobs?page=${Math.max(1, Math.floor(jobs / PAGE_SIZE))}`, 'type="checkbox"'],
  ],
  ["job", "The page of the last job", (_, lastId) => [`job?id=${lastId}`, "Timeline"]],
];

export function dashboard(size: (jobs: number) => number): Contest[] {
  const [many, drained] = [size(100_000), size(50_000)];
  const growth = (name: string, work: string, side: (jobs: number) => Side): Contest => ({
    name: `web-${name}`,
    work,
    unit: "ms",
    jobq: side(many),
    peers: [{ label: "100 jobs", side: side(100), target: { atMost: 3 } }],
  });
  const count = many.toLocaleString("en");
  return [
    ...WAITING_PAGES.map(([name, work, address]) =>
      growth(name, `${work}, ${count} stored`, (jobs) => waitingPage(jobs, address)),
    ),
    growth("changing", `The first page of jobs, each time after a change, ${count} stored`, changingPage),
    growth("history", `The first page of history, ${count} finished`, (jobs) =>
      finishedPage(jobs, "history", "Done</span>"),
    ),
    growth("chart", `The overview again, ${count} just finished`, (jobs) =>
      finishedPage(jobs, "./", `<b>${jobs.toLocaleString("en")}</b> done`),
    ),
    {
      name: "web-worker",
      work: `File driver, ${drained.toLocaleString("en")} no-op jobs, concurrency 1, with the overview open`,
      unit: "jobs/s",
      jobq: drainRate(drained, true),
      peers: [{ label: "no dashboard", side: drainRate(drained, false), target: { atLeast: 0.95 } }],
    },
  ];
}

function waitingPage(jobs: number, address: Address): Side {
  return async (conditions) => {
    const { home, plan, lastId } = await sharedHome({ jobs, group: "dashboard" }, conditions);
    return withDashboard(home, plan, conditions, (get) => pageTime(get, ...address(jobs, lastId)));
  };
}

/** A change voids what the store remembers of its counts and its order, as it does beside a busy worker. */
function changingPage(jobs: number): Side {
  return async (conditions) => {
    const { home, plan } = await sharedHome({ jobs, group: "dashboard" }, conditions);
    const queue = new JobQueue({ home, connection: "file", file: join(home, "jobs.json") });
    const change = async () => queue.removeJobById(await queue.addJob(new Job("Generate Report", {})));
    const timeAfterChange = (get: Fetch) =>
      pageTime((...page) => change().then(() => get(...page)), "jobs", "Send Email");
    return withDashboard(home, plan, conditions, timeAfterChange).finally(() => queue.close());
  };
}

function finishedPage(jobs: number, path: string, expected: string): Side {
  return (conditions) =>
    staged({ contender: "jobq", jobs, concurrency: 32 }, async (plan) => {
      for (const name of ["fill", "drain"] as const) await step(name, plan, { signal: conditions.signal });
      return withDashboard(measuredHome(plan), plan, conditions, (get) => pageTime(get, path, expected));
    });
}

function drainRate(jobs: number, isWatched: boolean): Side {
  return (conditions) =>
    staged({ contender: "jobq", jobs, concurrency: 1 }, async (plan) => {
      const { signal } = conditions;
      await step("fill", plan, { signal });
      const drain = () => step<{ seconds: number }>("drain", plan, { signal });
      const drainWhileWatching = async (get: Fetch) => {
        await get("./", `<b>${jobs.toLocaleString("en")}</b>`);
        const draining = drain();
        for (let took = 0; await Promise.race([pause(refreshWait(took), true), draining.then(() => false)]); )
          took = await get("./", "Queues");
        return draining;
      };
      const { seconds } = await (isWatched
        ? withDashboard(measuredHome(plan), plan, conditions, drainWhileWatching)
        : drain());
      await confirmStored(0, plan, conditions);
      return jobs / seconds;
    });
}

function measuredHome({ folder }: Plan): string {
  return homeOf({ folder, queue: "measured", connection: undefined, smtpPort: undefined });
}

async function pageTime(get: Fetch, path: string, expected: string): Promise<number> {
  const times: number[] = [];
  while (times.length < WARM_UP + REQUESTS) times.push(await get(path, expected));
  return median(times.slice(WARM_UP));
}

/** `get` gives a page's time in milliseconds, and throws unless the page holds what was expected. */
async function withDashboard<T>(
  home: string,
  { folder }: Plan,
  { signal, nodeFlags = [] }: Conditions,
  work: (get: Fetch) => Promise<T>,
): Promise<T> {
  const env = { ...bareEnvironment(folder), JOBQ_HOME: home, SMTP_HOST: "127.0.0.1", SMTP_FROM: "shop@example.com" };
  const web = start(process.execPath, [...nodeFlags, COMMAND, "web", "--port", "0"], { env });
  try {
    const address = await addressOf(web);
    const headers = { cookie: await cookieFor(address) };
    return await work(async (path, expected) => {
      const started = performance.now();
      const response = await fetch(new URL(path, address), { headers, signal });
      const page = await response.text();
      if (!response.ok || !page.includes(expected)) throw new Error(`the page ${path} does not show ${expected}`);
      return performance.now() - started;
    });
  } finally {
    web.child.kill();
    await web.ended;
  }
}
