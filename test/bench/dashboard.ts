// What the dashboard's pages cost as a file queue grows.
import { start } from "../support/command.js";
import { addressOf, cookieFor } from "../support/dashboard.js";
import { homeOf } from "./contenders/home.js";
import type { Side } from "./contests.js";
import { median } from "./report.js";
import { COMMAND, sharedHome } from "./stock.js";
import { bareEnvironment, type Conditions, type Plan, staged, step } from "./trial.js";

const WARM_UP = 30;
const REQUESTS = 31;

/** A page's address, and a text that it must hold, given the number of jobs and the id of the last. */
export type Page = (jobs: number, lastId: string) => [path: string, expected: string];

export function waitingPage(jobs: number, page: Page): Side {
  return async (conditions) => {
    const { home, plan, lastId } = await sharedHome({ jobs, group: "dashboard" }, conditions);
    return pageTime(home, plan, conditions, ...page(jobs, lastId));
  };
}

export function historyPage(jobs: number): Side {
  return (conditions) =>
    staged({ contender: "jobq", jobs, concurrency: 32 }, async (plan) => {
      for (const name of ["fill", "drain"] as const) await step(name, plan, { signal: conditions.signal });
      const home = homeOf({ folder: plan.folder, queue: "measured", connection: undefined, smtpPort: undefined });
      return pageTime(home, plan, conditions, "history", "Done</span>");
    });
}

/** The median time of the page, in milliseconds. Throws unless it holds what was expected. Meanwhile, `busy` is fetched without a pause. */
export async function pageTime(
  home: string,
  { folder }: Plan,
  { signal, nodeFlags = [] }: Conditions,
  path: string,
  expected: string,
  busy?: string,
): Promise<number> {
  const env = { ...bareEnvironment(folder), JOBQ_HOME: home, SMTP_HOST: "127.0.0.1", SMTP_FROM: "shop@example.com" };
  const web = start(process.execPath, [...nodeFlags, COMMAND, "web", "--port", "0"], { env });
  try {
    const address = await addressOf(web);
    const headers = { cookie: await cookieFor(address) };
    const times: number[] = [];
    const isTiming = (): boolean => times.length < WARM_UP + REQUESTS;
    const keepBusy = async (): Promise<void> => {
      while (busy && isTiming()) {
        const response = await fetch(new URL(busy, address), { headers, signal });
        if (!response.ok) throw new Error(`the page ${busy} failed: ${await response.text()}`);
        await response.text();
      }
    };
    const timePages = async (): Promise<void> => {
      while (isTiming()) {
        const started = performance.now();
        const response = await fetch(new URL(path, address), { headers, signal });
        const page = await response.text();
        if (!response.ok || !page.includes(expected)) throw new Error(`the page ${path} does not show ${expected}`);
        times.push(performance.now() - started);
      }
    };
    await Promise.all([keepBusy(), timePages()]);
    return median(times.slice(WARM_UP));
  } finally {
    web.child.kill();
    await web.ended;
  }
}
