import { describe, expect, test } from "vitest";
import { DAY, HOUR } from "../../../src/util/duration.js";
import { freePort } from "../../support/ports.js";
import { lacks } from "../../support/programs.js";
import { until } from "../../support/wait.js";
import { collect, idsOf, job, jobs, open, queues, settle, setUp } from "./support.js";

const BARE = '{"job":"Work","data":{"big":123456789012345678,"none":[]}}';

describe.skipIf(lacks("redis-server"))("jobs in Redis", () => {
  test("lie in Laravel's keys, under the prefix, with a notification for each that is ready", async () => {
    const { server, driver } = await setUp({}, { prefix: "app_" });
    const sizes = async () => [
      await server.cli("llen", "app_queues:default"),
      await server.cli("llen", "app_queues:default:notify"),
      await server.cli("zcard", "app_queues:default:delayed"),
      await server.cli("zcard", "app_queues:default:reserved"),
    ];
    const [ready, availableAt] = [jobs(3), Date.now() + HOUR];
    await driver.push([...ready, job({ availableAt })]);
    expect(await sizes()).toEqual(["3", "3", "1", "0"]);
    const [, score] = (await server.cli("zrange", "app_queues:default:delayed", "0", "0", "withscores")).split("\n");
    expect(Number(score)).toBe(availableAt / 1000);

    const [claim] = await driver.claim({ queues, limit: 1 });
    expect(await sizes()).toEqual(["2", "2", "1", "1"]);
    const reserved = await server.cli("zrange", "app_queues:default:reserved", "0", "0");
    expect(JSON.parse(reserved)).toMatchObject({ job: "Work", id: ready[0].id, attempts: 0 });
    await settle(driver, claim, "return");
    await driver.remove([ready[2].id], queues);
    expect(await sizes()).toEqual(["2", "2", "1", "0"]);
    expect((await server.cli("keys", "*")).split("\n").filter((key) => !key.startsWith("app_"))).toEqual([]);
  });

  test("are two when their bare payloads are identical, through lost leases and failure", async () => {
    const { server, driver } = await setUp({}, { retryAfter: 1 });
    await server.cli("rpush", "queues:default", BARE, BARE);
    const first = await driver.claim({ queues, limit: 5 });
    expect(new Set(idsOf(first)).size).toBe(2);
    await until(async () => (await driver.count(queues))[0].pending === 2);
    const second = await driver.claim({ queues, limit: 5 });
    expect(idsOf(second).sort()).toEqual(idsOf(first).sort());
    expect(second[0].job).toMatchObject({ attempts: 2, data: '{"big":123456789012345678,"none":[]}' });
    for (const claim of second) await settle(driver, claim, "fail", { ...claim.job, failedAt: Date.now() });
    expect(await driver.count(queues)).toMatchObject([{ failed: 2, pending: 0 }]);
  });

  test("are all listed when two that are far apart share an id", async () => {
    const { driver } = await setUp();
    await driver.push([job({ id: "twin" }), ...jobs(600), job({ id: "twin" })]);
    expect(await collect(driver.list({ queues }))).toHaveLength(602);
  });

  test("keep the ids that a listing gave them, whatever their payloads lack", async () => {
    const { server, driver } = await setUp();
    await server.cli("rpush", "queues:default", BARE, BARE, "not json", '{"id":"x"}');
    await server.cli("zadd", "queues:default:delayed", "4000000000", BARE);
    const listed = await collect(driver.list({ queues }));
    const ids = idsOf(listed);
    expect(new Set(ids).size).toBe(5);
    expect(listed[4]).toMatchObject({ state: "delayed", job: { availableAt: 4_000_000_000_000 } });
    expect(await driver.remove([ids[0], ids[3]], queues)).toEqual([ids[0], ids[3]]);
    expect(await driver.requeue([ids[4]], queues)).toEqual([ids[4]]);
    const claims = await driver.claim({ queues, limit: 5 });
    expect(idsOf(claims)).toEqual([ids[1], ids[2], ids[4]]);
    expect(claims[1].job).toMatchObject({ original: "not json", attempts: 1 });
  });

  test("are failed, and not garbled, when they are not UTF-8", async () => {
    const { server, driver } = await setUp();
    await server.cli("eval", `redis.call('rpush', KEYS[1], '{"job":"Work","data":"caf\\233"}')`, "1", "queues:default");
    const [claim] = await driver.claim({ queues, limit: 1 });
    expect(claim.job.errors[0].message).toBe("malformed payload: not valid UTF-8");
    expect(await settle(driver, claim, "fail")).toBe(true);
  });

  test("are all listed once while a worker takes others from the front", async () => {
    const { driver } = await setUp();
    const pushed = jobs(2600);
    await driver.push(pushed);
    const listed = [];
    for await (const { job } of driver.list({ queues, states: ["pending"] })) {
      if (listed.push(job.id) % 500 === 1) await driver.claim({ queues, limit: 123 });
    }
    expect(listed).toEqual(idsOf(pushed));
  });

  test("are all listed once when thousands have no id and the same due time", async () => {
    const { server, driver } = await setUp();
    const fill = `for n = 1, 1700 do redis.call('zadd', KEYS[1], 4e9, '{"job":"Work","data":' .. n .. '}') end`;
    await server.cli("eval", fill, "1", "queues:default:delayed");
    const listed = await collect(driver.list({ queues }));
    expect(listed).toHaveLength(1700);
    expect(new Set(listed.map(({ job }) => job.data)).size).toBe(1700);
  });

  test("run in order of their times when thousands come due at once", async () => {
    const { driver } = await setUp();
    const pushed = jobs(2500, { availableAt: Date.now() + 300 });
    await driver.push(pushed);
    await until(async () => (await driver.count(queues))[0].pending === 2500);
    expect((await driver.count(queues))[0].oldestDueAt).toBe(pushed[0].availableAt);
    const claimed = [];
    for (let round = 0; round < 3; round++) claimed.push(...idsOf(await driver.claim({ queues, limit: 5000 })));
    expect(claimed).toEqual(idsOf(pushed));
  });

  test("leave a history that is read whole across queues, and only notes once it has lapsed", async () => {
    const { server, driver } = await setUp();
    const long = Date.now() - 2 * DAY;
    const entries = jobs(2400).map(({ id }, n) => ({ id, queue: n % 2 ? "a" : "b", finishedAt: long + (n >> 9) }));
    await driver.record(entries.map((history) => ({ history, key: { name: history.id, id: "x", until: long } })));
    const read = await collect(driver.history({ queues: ["a", "b"] }));
    expect(idsOf(read).sort()).toEqual(idsOf(entries));
    expect(read.map(({ finishedAt }) => finishedAt)).toEqual(entries.map(({ finishedAt }) => finishedAt).reverse());
    await driver.tidy();
    expect(await server.cli("keys", "*")).toBe("jobq:v1:notes");
  });

  test("cannot be put in a queue whose name is another queue's key", async () => {
    const { driver } = await setUp();
    await expect(driver.push([job({ queue: "default:delayed" })])).rejects.toMatchObject({ code: "USAGE" });
  });

  test("are spread over a cluster by queue, with the name in braces", async () => {
    const nodes = [];
    for (const slots of [
      ["0", "8191"],
      ["8192", "16383"],
    ]) {
      const bus = String(await freePort());
      const { server } = await setUp({ args: ["--cluster-enabled", "yes", "--cluster-port", bus] });
      await server.cli("cluster", "addslotsrange", ...slots);
      await nodes[0]?.cli("cluster", "meet", "127.0.0.1", String(server.port), bus);
      nodes.push(server);
    }
    for (const node of nodes) await until(async () => (await node.cli("cluster", "info")).includes("cluster_state:ok"));
    const driver = await open({ ...nodes[0].connection, cluster: true });
    const [far, near] = [job({ queue: "a", key: "k" }), job({ queue: "b" })];
    await expect(driver.push([far, near])).rejects.toMatchObject({ code: "UNSUPPORTED" });
    for (const one of [far, near]) await driver.push([one]);
    expect([await nodes[1].cli("llen", "queues:{a}"), await nodes[0].cli("llen", "queues:{b}")]).toEqual(["1", "1"]);
    expect(await driver.push([job({ queue: "a", key: "k" })])).toEqual([{ id: far.id, added: false }]);

    const claim = () => driver.claim({ queues: ["a", "b"], limit: 5 });
    const claims = [...(await claim()), ...(await claim())];
    expect(idsOf(claims)).toEqual([far.id, near.id]);
    expect(await driver.settle(claims.map((claim) => ({ claim, action: "finish", job: claim.job })))).toEqual([
      true,
      true,
    ]);
    expect(await driver.swapNote("pause:a", undefined, "1")).toBe(true);
    const unaware = await open(nodes[0].connection);
    await expect(unaware.push([near])).rejects.toMatchObject({ advice: expect.stringContaining('"cluster": true') });
  });
});
