import { createServer } from "node:net";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { encodePayload } from "../../../src/codec/payload.js";
import { asFailed, withError } from "../../../src/model/job.js";
import { StorageError } from "../../../src/util/errors.js";
import { freePort } from "../../support/ports.js";
import { lacks } from "../../support/programs.js";
import { startBeanstalkd } from "../../support/servers/beanstalkd.js";
import type { TestServer } from "../../support/servers/process.js";
import { startSqs } from "../../support/servers/sqs.js";
import { until } from "../../support/wait.js";
import { ledgerIn, listed, settle, useQueue } from "./support.js";

const LIMIT = 65_533;
const attributes = { MaximumMessageSize: String(LIMIT) };

/** Makes the ledger's next call of `method` fail, as a full disk would. */
function failOnce(ledger, method: string) {
  ledger[method] = async () => {
    delete ledger[method];
    throw new StorageError("the disk is full");
  };
}

for (const [name, start, isMissing] of [
  ["beanstalkd", startBeanstalkd, lacks("beanstalkd")],
  ["sqs", startSqs, false],
] as const) {
  describe.skipIf(isMissing)(`on ${name}`, () => {
    let server: TestServer;
    beforeAll(async () => {
      server = await start();
    });
    afterAll(() => server.stop());

    const sized = (job, bytes: number) => ({ ...job, data: `"${"x".repeat(bytes - encodePayload(job).length)}"` });

    test("refuses a whole batch for one job that is a byte too large", async () => {
      const { open, job, queues } = await useQueue(server, { attributes });
      const driver = await open();
      await expect(driver.push([job({ key: "a" }), sized(job(), LIMIT + 1)])).rejects.toMatchObject({
        code: "BAD_INPUT",
        message: expect.stringContaining("65,534 bytes, and the limit is 65,533"),
      });
      expect(await driver.count(queues)).toEqual([]);
      expect(await driver.push([job({ key: "a" })])).toMatchObject([{ added: true }]);
    });

    test("goes on retrying, failing and requeueing a job that its errors take past the limit", async () => {
      const { open, job, take, queues } = await useQueue(server, { attributes });
      const driver = await open();
      const large = sized(job({ key: "large" }), LIMIT);
      await driver.push([large]);
      for (const attempts of [1, 2]) {
        const claim = await take(driver);
        expect([claim.job.attempts, claim.job.errors?.length ?? 0]).toEqual([attempts, attempts - 1]);
        const retried = { ...withError(claim.job, "no", Date.now()), progress: attempts, retryAt: Date.now() + 200 };
        expect(await settle(driver, claim, "retry", retried)).toBe(true);
      }
      const last = await take(driver);
      expect(Date.now()).toBeGreaterThanOrEqual(last.job.retryAt);
      expect(await driver.extend([last])).toEqual([true]);
      await settle(driver, last, "fail", asFailed(last.job, "never", Date.now()));
      expect(await driver.requeue([large.id], queues)).toEqual([large.id]);
      const again = await take(driver);
      expect(again.job).toMatchObject({ id: large.id, data: large.data, attempts: 1, progress: 2 });
      await settle(driver, again, "finish");
      expect(await driver.count(queues)).toEqual([]);
    });

    test("sends a keyed job that was acknowledged to the ledger only, once someone comes by", async () => {
      const { open, job, home, finishAll } = await useQueue(server);
      const ledger = ledgerIn(home);
      const [first, repeat] = [job({ key: "once" }), job({ key: "once" })];
      // Neither sending the job nor taking it back, which is where a kill would leave it.
      failOnce(ledger, "claim");
      failOnce(ledger, "remove");
      await expect((await open({}, ledger)).push([first])).rejects.toThrow("the disk is full");
      expect(await (await open()).push([repeat])).toEqual([{ id: first.id, added: false }]);
      const elsewhere = await open({ name: "another-host" });
      expect(await finishAll(elsewhere)).toEqual([first.id]);
    });

    test("keeps a job in the broker until its failure is in the ledger, and stores it once", async () => {
      const { open, job, home, take, queues } = await useQueue(server);
      const ledger = ledgerIn(home);
      const driver = await open({}, ledger);
      await driver.push([job()]);
      const claim = await take(driver);
      const history = { id: claim.job.id, queue: queues[0], state: "failed", finishedAt: Date.now() };
      const settlements = [{ claim, action: "fail", job: asFailed(claim.job, "no", Date.now()), receipt: { history } }];
      for (const step of ["push", "record"]) {
        failOnce(ledger, step);
        await expect(driver.settle(settlements)).rejects.toThrow("the disk is full");
        expect(await driver.extend([claim])).toEqual([true]);
      }
      expect(await driver.settle(settlements)).toEqual([true]);
      expect(await driver.count(queues)).toMatchObject([{ pending: 0, running: 0, failed: 1 }]);
    });

    test("shares a ledger with its owner and with other brokers, and mixes nothing up", async () => {
      const { open, job, home, queues } = await useQueue(server);
      const owner = ledgerIn(home);
      onTestFinished(() => owner.close());
      const drivers = [owner, await open({ name: "one" }), await open({ name: "two" })];
      const failed = asFailed(job({ id: "i".repeat(255), key: "k".repeat(255) }), "no", Date.now());
      for (const [index, driver] of drivers.entries()) {
        expect(await driver.push([{ ...failed, data: `${index}` }])).toEqual([{ id: failed.id, added: true }]);
        expect(await driver.swapNote("pause:default", undefined, `${index}`)).toBe(true);
      }
      for (const [index, driver] of drivers.entries()) {
        expect(await listed(driver, { queues, states: ["failed"] })).toMatchObject([
          { id: failed.id, data: `${index}` },
        ]);
        expect((await driver.readNotes()).get("pause:default")).toBe(`${index}`);
        expect(await driver.remove([failed.id], queues)).toEqual([failed.id]);
      }
    });

    test("lists the failed jobs before it says that it cannot list the rest", async () => {
      const { open, job, queues } = await useQueue(server);
      const driver = await open();
      const [failed, waiting] = [asFailed(job(), "no", Date.now()), job()];
      await driver.push([failed, waiting]);
      const listing = driver.list({ queues })[Symbol.asyncIterator]();
      expect((await listing.next()).value.job.id).toBe(failed.id);
      await expect(listing.next()).rejects.toMatchObject({ code: "UNSUPPORTED" });
      await expect(driver.remove([failed.id, waiting.id], queues)).rejects.toMatchObject({ code: "UNSUPPORTED" });
      expect(await listed(driver, { queues, ids: [failed.id] })).toHaveLength(1);
    });

    test("refuses a queue name that the server cannot have", async () => {
      const { open, job } = await useQueue(server);
      const driver = await open();
      await expect(driver.push([job({ queue: "é" })])).rejects.toMatchObject({ code: "USAGE" });
    });

    test("queues nothing while the server is down, and works again when it is back", async () => {
      const { open, job, queues, finishAll } = await useQueue(server);
      const driver = await open();
      const [before, after] = [sized(job(), LIMIT), job({ key: "k" })];
      const alert = () => job({ timedKey: { name: "alert", until: Date.now() + 60_000 } });
      await driver.push([before]);
      await server.crash();
      try {
        for (const call of [
          () => driver.push([job({ key: "k" }), alert()]),
          () => driver.claim({ queues, limit: 1 }),
        ]) {
          await expect(call()).rejects.toMatchObject({ code: "UNAVAILABLE" });
        }
      } finally {
        await server.revive();
      }
      await driver.push([after]);
      const [again] = await driver.push([alert()]);
      expect(await finishAll(driver)).toEqual([before.id, after.id, again.id]);
    });

    test("gives up on a server that never answers", async () => {
      const sockets = [];
      const port = await freePort();
      const mute = createServer((socket) => sockets.push(socket.on("error", () => {}).resume())).listen(
        port,
        "127.0.0.1",
      );
      onTestFinished(() => void mute.close());
      const { open, queues } = await useQueue(server);
      const driver = await open({ port, endpoint: `http://127.0.0.1:${port}` });
      await expect(driver.count(queues)).rejects.toMatchObject({
        code: "UNAVAILABLE",
        message: expect.stringContaining("no answer"),
      });
      await until(() => sockets.every((socket) => socket.closed));
    });
  });
}
