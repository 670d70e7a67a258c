// The calls that a dashboard stands on.
import { statSync } from "node:fs";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Job } from "../../src/index.js";
import { makeHome } from "../support/home.js";
import { mailTo, queueOf } from "../web/support.js";

const DAY = 86_400_000;
const idsOf = (jobs) => jobs.map(({ id }) => id);

describe.each([
  ["a file", {}],
  ["SQLite", { default: "db", connections: { db: { driver: "database", url: "sqlite:jobs.sqlite" } } }],
])("on %s", (_, config) => {
  test("each page of jobs is that slice of the whole list, under every filter", async () => {
    const queue = queueOf(makeHome({ config }));
    await queue.addJobs(
      Array.from({ length: 12 }, (_, n) => ({
        job: n % 3 ? mailTo(`c${n % 2}@example.com`) : new Job("Other", {}),
        key: `Order-${n}`,
        delay: n % 4 ? undefined : "1h",
        mailing: n % 2 ? "odd" : undefined,
      })),
    );
    const sizes = [];
    for (const filter of [
      {},
      { task: "other" },
      { state: "delayed" },
      { mailing: "odd" },
      { search: " C1@" },
      { search: "order-1" },
    ]) {
      const all = idsOf(await queue.getJobs(filter));
      sizes.push(all.length);
      for (const offset of [1, 2, 8, 10, 12])
        expect(idsOf(await queue.getJobs({ ...filter, offset, limit: 3 }))).toEqual(all.slice(offset, offset + 3));
    }
    expect(sizes).toEqual([12, 4, 3, 6, 4, 3]);
    expect(await queue.countJobs({ search: "order-1", offset: 2 })).toBe(3);
    await expect(queue.getJobs({ offset: -1 })).rejects.toThrow("offset must be");
    await expect(queue.removeJobs({ search: " " })).rejects.toThrow("removeJobs needs");
  });

  test("history is filtered, searched and paged, and counted by day", async () => {
    const queue = queueOf(makeHome({ config }));
    const entry = (id, daysAgo, more) => {
      const finishedAt = new Date().setHours(0, 0, 0, 1) - daysAgo * (DAY - 3_600_000);
      return {
        history: { id, taskName: "A", queue: "default", state: "done", attempts: 1, createdAt: 0, finishedAt, ...more },
      };
    };
    await (await queue.connection.driver()).record([
      entry("old", 9, {}),
      entry("one", 2, { state: "failed", key: "Order-7" }),
      entry("two", 1, { taskName: "B", recipients: ["Ada@example.com"] }),
      entry("three", 0, {}),
    ]);
    const found = async (query) => {
      const ids = [];
      for await (const { id } of queue.history(query)) ids.push(id);
      return ids.join();
    };
    expect(await found({ offset: 1, limit: 2 })).toBe("two,one");
    expect(await found({ state: "done", task: "a", offset: 1 })).toBe("old");
    expect(await Promise.all(["ada@", "order", "HRE"].map((search) => found({ search })))).toEqual([
      "two",
      "one",
      "three",
    ]);
    const days = await queue.activity({ period: "7d" });
    expect(days.map(({ done, failed }) => `${done}/${failed}`).join(" ")).toBe("0/0 0/0 0/0 0/0 0/1 1/0 1/0");
  });
});

test("counts that were asked for before change as soon as a job becomes due, and when the clock goes back", async () => {
  const queue = queueOf(makeHome());
  await queue.addJob(new Job("A", {}), { delay: "1h" });
  const now = Date.now();
  const clock = vi.spyOn(Date, "now");
  onTestFinished(() => clock.mockRestore());
  for (const [later, pending] of [
    [0, 0],
    [1, 0],
    [DAY, 1],
    [DAY, 1],
    [0, 0],
  ]) {
    clock.mockReturnValue(now + later);
    expect(await queue.counts()).toMatchObject([{ pending }]);
    expect(await queue.getJobs({ state: "pending" })).toHaveLength(pending);
  }
});

test("with lockFreeReads, a queue follows another's adds, runs and checkpoints, and its reads write nothing", async () => {
  const home = makeHome();
  let seenInside = [];
  const watcher = queueOf(home, { lockFreeReads: true });
  const worker = queueOf(home, {
    tasks: {
      A: async () => {
        seenInside = await watcher.counts();
      },
    },
  });
  // Taking the lock renames a folder in the home, which changes the home's own time.
  const stamp = () => statSync(home.dir, { bigint: true }).mtimeNs;
  for (let round = 1; round <= 3; round++) {
    const ids = await worker.addJobs([new Job("A", {}), new Job("A", {})]);
    const before = stamp();
    expect(idsOf(await watcher.getJobs())).toEqual(ids);
    expect(stamp()).toBe(before);
    expect(await watcher.removeJobById(ids[0])).toBe(true);
    await worker.executeJobs();
    expect(seenInside).toMatchObject([{ pending: 0, running: 1 }]);
    expect((await watcher.activity()).at(-1).done).toBe(round);
  }
});

test("hideSecrets hides those of .env, accounts and connections, and settingsStamp shows a change", () => {
  const url = "postgres://app:p%40ssw0rd!@127.0.0.1/shop";
  const home = makeHome({
    env: { SMTP_PASS: "relay-secret", SMTP_USER: "shop-user" },
    config: { connections: { db: { driver: "database", url } } },
  });
  home.write("accounts/news.env", "SMTP_PASS=other-secret\n");
  const queue = queueOf(home);
  expect(queue.hideSecrets("shop-user relay-secret other-secret p@ssw0rd! ftp://a:b@host")).toBe(
    "shop-user [hidden] [hidden] [hidden] ftp://a:[hidden]@host",
  );
  const stamp = queue.settingsStamp();
  home.configure({ tasks: { Backup: { command: ["true"] } } });
  expect(queue.settingsStamp()).not.toBe(stamp);
  expect(queueOf(home).taskNames()).toEqual(expect.arrayContaining(["Send Email", "Backup"]));
});
