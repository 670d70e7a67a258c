import { afterEach, expect, test, vi } from "vitest";
import { Job, JobQueue } from "../../src/index.js";
import { makeHome, relayForTest } from "../support/home.js";
import { mail, onBackends } from "../worker/backends.js";

afterEach(() => {
  vi.useRealTimers();
});

const NIGHTLY = { cron: "0 2 * * *", timezone: "UTC", task: "Backup" };
const timeOf = (dayAndTime: string) => Date.parse(`2027-01-${dayAndTime}Z`);

onBackends(["SQLite", "PostgreSQL", "Redis"], (open, backend) => {
  /** An empty server, and a way to make homes on it. A home's `runAt` gives what became of its schedules' times. */
  async function openServer() {
    const { home: first, queue, driver, server } = await open();
    const url = backend === "SQLite" ? `sqlite:${first.path("queue.sqlite")}` : server.connection.url;
    const named = (app: string) => `${queue.info.queue}-${app}`;
    function homeOf(app: string, config = {}, env = undefined) {
      const home = makeHome({ env });
      const connections = { own: { ...server.connection, url, queue: named(app) } };
      const configure = (settings) => home.configure({ default: "own", connections, ...settings });
      configure(config);
      const tasks = { Backup() {}, Fail: (_, { fail }) => fail(`secret of ${app}`) };
      async function use(work) {
        const own = new JobQueue({ home: home.dir, tasks });
        return work(own).finally(() => own.close());
      }
      const run = () =>
        use(async (own) => {
          const outcomes = [];
          own.on("scheduled", ({ outcome }) => outcomes.push(outcome)).on("warning", (error) => outcomes.push(error));
          await own.executeJobs();
          return outcomes.join();
        });
      const runAt = (time: string) => {
        vi.useFakeTimers({ toFake: ["Date"], now: timeOf(time), shouldAdvanceTime: true });
        return run();
      };
      return { use, run, runAt, configure, schedule: async () => (await use((own) => own.schedules()))[0] };
    }
    const store = (name: string, value) => driver.swapNote(name, undefined, JSON.stringify(value));
    return { homeOf, named, store, read: async (name) => JSON.parse((await driver.readNotes()).get(name)) };
  }

  async function expectRuns(...runs) {
    for (const [index, [home, time, outcome]] of runs.entries())
      expect([index, time, await home.runAt(time)]).toEqual([index, time, outcome]);
  }

  test("two apps each run their own schedule of the same name, and see their own job", async () => {
    const { homeOf } = await openServer();
    const [shop, blog] = ["shop", "blog"].map((app) => homeOf(app, { schedules: { nightly: NIGHTLY } }));
    await expectRuns([shop, "01T12:00", ""], [blog, "01T12:00", ""], [shop, "02T02:00", "added"]);
    expect((await blog.schedule()).last).toBeUndefined();
    await expectRuns([blog, "02T02:01", "added"], [shop, "02T02:02", ""], [blog, "02T02:02", ""]);
  });

  test("two apps share no notice, rate limit, hold or stop", async () => {
    const { homeOf } = await openServer();
    const [down, shopRelay, blogRelay] = [await relayForTest(), await relayForTest(), await relayForTest()];
    await down.stop();
    const settings = (app) => ({
      notify: { to: `ops@${app}.example` },
      tasks: { "Send Email": { rateLimit: "3/1h" } },
    });
    const [shop, blog] = [
      homeOf("shop", settings("shop"), shopRelay.env),
      homeOf("blog", settings("blog"), blogRelay.env),
    ];
    const wiki = homeOf("wiki", {}, down.env);
    await wiki.use((own) => own.addJob(mail("a@example.com")));
    await wiki.use((own) => own.executeJobs({ maxTime: 0.5 }));
    await shop.use((own) => own.addJobs([new Job("Fail"), mail("a@example.com"), mail("b@example.com")]));
    await shop.run();
    await blog.use((own) => own.addJobs(["a", "b", "c"].map((name) => mail(`${name}@example.com`))));
    await blog.run();
    expect(shopRelay.mails.map(({ parsed }) => parsed.text).join()).toContain("secret of shop");
    expect(blogRelay.mails.map(({ parsed }) => parsed.subject)).toEqual(["Hello", "Hello", "Hello"]);
    await blog.use((own) => own.flush());
    const holds = (home) => home.use(async (own) => (await own.conditions()).holds.length);
    expect([await holds(wiki), await holds(blog)]).toEqual([1, 0]);

    await shop.use((own) => own.addJob(new Job("Backup"), { mailing: "news" }));
    await blog.use((own) => own.addJob(new Job("Backup"), { mailing: "news" }));
    await shop.use(async (own) => {
      vi.spyOn(await own.connection.driver(), "remove").mockRejectedValue(new Error("crashed"));
      await expect(own.stopMailing("news")).rejects.toThrow("crashed");
    });
    const done = (home) => home.use(async (own) => (await own.executeJobs()).done);
    expect([await done(shop), await done(blog)]).toEqual([0, 1]);
  });

  test("a pause of a queue reaches another app that works on it", async () => {
    const { homeOf, named } = await openServer();
    const [shop, blog, queue] = [homeOf("shop"), homeOf("blog"), named("shop")];
    await shop.use((own) => own.addJob(new Job("Backup")).then(() => own.pause({ queue })));
    expect(await blog.use((own) => own.executeJobs({ queue }))).toMatchObject({ done: 0 });
  });

  test("of machines that disagree, only the last definition fires, until they agree or its machine is gone", async () => {
    const { homeOf } = await openServer();
    const at = (hour) => ({ schedules: { nightly: { ...NIGHTLY, cron: `0 ${hour} * * *` } } });
    const [one, two, three] = [homeOf("shop", at(2)), homeOf("shop", at(3)), homeOf("shop", at(2))];
    await expectRuns([one, "01T12:00", ""], [two, "01T12:01", ""], [one, "01T12:02", ""], [three, "01T12:02", ""]);
    await expectRuns([one, "02T02:00", ""], [two, "02T02:00", ""], [one, "02T03:00", ""], [two, "02T03:00", "added"]);
    for (const home of [one, two]) {
      expect(await home.schedule()).toMatchObject({
        nextAt: timeOf("03T03:00"),
        disagreement: { inForce: { timing: "0 3 * * * in UTC" }, others: [{ timing: "0 2 * * * in UTC" }] },
      });
    }
    one.configure(at(3));
    await expectRuns([one, "03T03:00", "added"], [two, "03T03:00", ""]);
    expect((await two.schedule()).disagreement).toBeUndefined();

    two.configure(at(4));
    await expectRuns([two, "03T12:00", ""], [one, "04T05:00", ""], [one, "05T05:00", "added"]);
    await expectRuns([one, "06T03:00", "added"], [two, "06T03:30", ""], [two, "06T04:00", "added"]);
  });

  test.each([
    ["shop", "blog"],
    ["blog", "shop"],
  ])("a schedule that 0.2.0 planned for two apps goes on for each, when %s is upgraded first", async (...apps) => {
    const { homeOf, named, store, read } = await openServer();
    const jobs = [{ id: "job_1", queue: named("shop"), addedAt: timeOf("01T02:00:01"), dueAt: timeOf("01T02:00") }];
    const plan = { timing: "0 2 * * * in UTC", plannedAt: timeOf("01T02:00:01"), nextAt: timeOf("02T02:00") };
    await store("schedule:nightly", { ...plan, owner: "web1:/home/shop/.jobq", ownerZone: "UTC", jobs });
    for (const app of apps) await store(`lastRun:${named(app)}`, { at: timeOf("02T01:59") });
    const [first, second, wiki] = [...apps, "wiki"].map((app) => homeOf(app, { schedules: { nightly: NIGHTLY } }));
    await expectRuns([first, "02T02:00:05", "added"], [second, "02T02:03", "added"], [wiki, "02T02:04", ""]);
    await expectRuns([first, "02T02:05", ""], [second, "02T02:05", ""]);
    for (const app of apps) {
      const own = await read(`for ${named(app)} schedule:nightly`);
      expect(own).toMatchObject({ timing: plan.timing, nextAt: timeOf("03T02:00") });
    }
    await expectRuns([second, "03T02:00", "added"], [first, "03T02:00", "added"], [wiki, "03T02:00", "added"]);
  });

  /** A server on which the shop's schedule is due on the 2nd, in a note from 0.2.0 that 0.3.0 may have gone on with. */
  async function serverWithOldSchedule(release) {
    const server = await openServer();
    const queue = server.named("shop");
    await server.store("schedule:nightly", {
      owner: "web1:/home/shop/.jobq",
      ownerZone: "UTC",
      timing: "0 2 * * * in UTC",
      plannedAt: timeOf("01T02:00:01"),
      nextAt: timeOf("02T02:00"),
      jobs: [{ id: "job_1", queue, addedAt: timeOf("01T02:00:01"), dueAt: timeOf("01T02:00") }],
      mainQueue: release === "0.3.0" ? queue : undefined,
    });
    return { ...server, shop: server.homeOf("shop", { schedules: { nightly: NIGHTLY } }) };
  }

  test.each(["0.2.0", "0.3.0"])(
    "an occurrence that %s planned runs once, even if it is removed and put back",
    async (release) => {
      const { shop } = await serverWithOldSchedule(release);
      expect(await shop.schedule()).toMatchObject({ nextAt: timeOf("02T02:00"), last: { id: "job_1" } });
      await expectRuns([shop, "02T05:00", "added"], [shop, "02T05:01", ""]);
      shop.configure({});
      await expectRuns([shop, "02T06:00", ""]);
      shop.configure({ schedules: { nightly: NIGHTLY } });
      await expectRuns([shop, "02T07:00", ""], [shop, "03T02:00", "added"]);
    },
  );

  test("an app that later adds a schedule with the name of an old one does not catch up", async () => {
    const { shop, homeOf } = await serverWithOldSchedule("0.2.0");
    const blog = homeOf("blog");
    await expectRuns([shop, "02T02:00", "added"], [blog, "09T12:00", ""]);
    blog.configure({ schedules: { nightly: NIGHTLY } });
    await expectRuns([blog, "09T12:01", ""], [blog, "10T02:00", "added"]);
  });

  test("what 0.2.0 had counted and had yet to tell carries over, to the app that it is about", async () => {
    const { homeOf, named, store } = await openServer();
    const relay = await relayForTest();
    const homeFor = (app) =>
      homeOf(app, { notify: { to: `ops@${app}.example` }, tasks: { Backup: { rateLimit: "2/1h" } } }, relay.env);
    const [shop, blog, at] = [homeFor("shop"), homeFor("blog"), Date.now() - 120_000];
    const done = [{ id: "job_1", queue: named("shop"), at, taskName: "Dump", output: "secret of shop" }];
    await store("notice:mail", { news: { failed: [], done, moreFailed: 0, moreDone: 0 } });
    await store("rate:backup", [[at, 1]]);
    await blog.use((own) => own.addJobs([new Job("Backup"), new Job("Backup")]));
    expect(await blog.use((own) => own.executeJobs())).toMatchObject({ done: 1 });
    for (const home of [shop, blog, shop]) await home.run();
    expect(relay.mails.map(({ parsed }) => [parsed.to.text, parsed.text])).toEqual([
      ["ops@shop.example", expect.stringContaining("secret of shop")],
    ]);
  });
});
