import { readFileSync } from "node:fs";
import { connect } from "node:tls";
import { expect, onTestFinished, test, vi } from "vitest";
import { JobQueue, listenSmtp } from "../../../src/index.js";
import { makeHome } from "../../support/home.js";
import { lacks } from "../../support/programs.js";
import { startRedis } from "../../support/servers/redis.js";
import { base64, clientOn, dial, ENVELOPE, makeTls, PASSWORD } from "./support.js";

const ALLOWED = { allow: "127.0.0.1" };

async function listen(options, home = makeHome({ config: {} })) {
  const listener = await listenSmtp({ port: 0, home: home.dir, ...options });
  onTestFinished(() => listener.close());
  async function stored(choice = {}) {
    const queue = new JobQueue({ home: home.dir, ...choice });
    return queue.getJobs().finally(() => queue.close());
  }
  return { ...listener, home, stored };
}

test("a mail becomes the job that sendmail makes of it, with a Received header, and the 250 names that job", async () => {
  const { port, host, home, stored } = await listen(ALLOWED);
  const reply = await (await dial(port)).mail("..dot\n.\nbare line ends end nothing");
  const input = "Subject: Hello\r\n\r\n.dot\n.\nbare line ends end nothing\r\n";
  await home.start(["sendmail", "-i", "-f", "me@example.com", "ada@example.com"], { input }).ended;
  const [heard, piped] = await stored();
  const [received] = /^Received: by localhost \(jobq listen\) with ESMTP; [\w ,:]+\+0000\r\n/.exec(heard.taskData.eml);
  expect(heard.taskData).toEqual({ ...piped.taskData, eml: received + piped.taskData.eml });
  expect([host, reply]).toEqual(["127.0.0.1", `250 Ok: queued as ${heard.id}`]);
});

test.each([
  [{}, "never an open relay"],
  [{ password: "", allow: [] }, "never an open relay"],
  [{ password: "fifteen letters" }, "at least 16 characters"],
  [{ ...ALLOWED, password: " ".repeat(20) }, "at least 16 characters"],
  ...["0.0.0.0/0", "10.0.0.1/0", "128.0.0.0/1", "0.0.0.0", "::/0", "2000::/3", "::ffff:0:0/96", "::1/64"].map(
    (range) => [{ password: PASSWORD, allow: ["127.0.0.1", range] }, `the range ${range} is too wide`],
  ),
  ...["", "*", "10.0.0.0/", "10.0.0.0/33", "10.0.0", "example.com"].map((allow) => [{ allow }, "is not an address"]),
  [{ ...ALLOWED, host: "" }, "a host that is not empty"],
  [{ ...ALLOWED, port: undefined }, "a port from 0 to 65535"],
  [{ ...ALLOWED, tlsKey: "key.pem" }, "needs both"],
  [{ ...ALLOWED, tlsCert: "missing.pem" }, "cannot use the certificate missing.pem"],
  [{ ...ALLOWED, smtpAccount: "nwes" }, "nwes"],
  [{ ...ALLOWED, queue: "a b" }, "a queue's name"],
])("it does not start with %j", async (options, why) => {
  await expect(listen(options)).rejects.toThrow(why);
});

test("a client outside the allowed ranges is turned away, or must log in if there is a password", async () => {
  const allow = ["127.0.1.0/24, 127.0.2.7", "fd00::/8"];
  const closed = await listen({ allow });
  for (const address of ["127.0.1.200", "127.0.2.7"])
    expect(await (await dial(closed.port, address)).mail()).toMatch(/^250 /);
  const stranger = await dial(closed.port, "127.0.2.8");
  expect([stranger.greeting, await stranger.mail()]).toEqual(["554 127.0.2.8 is not in an allowed range", "closed"]);
  expect(await closed.stored()).toHaveLength(2);

  const { port, stored } = await listen({ allow, password: PASSWORD });
  expect(await (await dial(port, "127.0.2.8")).codes("EHLO x", ...ENVELOPE, "DATA")).toBe("250 530 503 503");
  expect(await stored()).toEqual([]);
});

test.each([
  [[`AUTH PLAIN ${base64(`\0anyone\0${PASSWORD}`)}`], "235 250"],
  [["auth plain", base64(`as\0\0${PASSWORD}`)], "334 235 250"],
  [["AUTH LOGIN", "", base64(PASSWORD)], "334 334 235 250"],
  [[`AUTH LOGIN ${base64("grafana")}`, base64(PASSWORD)], "334 235 250"],
  [[`AUTH PLAIN ${base64(`\0${PASSWORD}\0wrong`)}`], "535 530"],
  [["AUTH LOGIN", base64(PASSWORD), ""], "334 334 535 530"],
  [["AUTH PLAIN =", "AUTH LOGIN", "*", "AUTH CRAM-MD5"], "535 334 501 504 530"],
  [["AUTH PLAIN a", "AUTH PLAIN b", "AUTH PLAIN c"], "535 535 535 421"],
])("the login %j, and then a mail, draw %s", async (lines, codes) => {
  const { port } = await listen({ password: PASSWORD });
  expect(await (await dial(port)).codes(...lines, ENVELOPE[0])).toBe(codes);
});

test("nothing that was said before STARTTLS counts after it", async () => {
  const tls = makeTls();
  const { port } = await listen({ password: PASSWORD, ...tls.options });
  const login = `AUTH PLAIN ${base64(`\0\0${PASSWORD}`)}`;
  const plain = await dial(port);
  expect(await plain.say("EHLO x")).toContain("STARTTLS");
  expect(await plain.codes(login, `STARTTLS\r\n${login}`)).toBe("235 220");
  const secure = clientOn(connect({ socket: plain.socket, host: "127.0.0.1", ca: readFileSync(tls.caFile) }));
  expect(await secure.say("EHLO x")).toMatch(/^250-localhost(?!.*STARTTLS).*AUTH/s);
  expect(await secure.codes(ENVELOPE[0], "STARTTLS", login)).toBe("530 502 235");
  expect(await secure.mail()).toMatch(/^250 /);
});

test("a form that a browser posts to the port sends nothing, and broken clients harm no other", async () => {
  const { port, stored } = await listen({ ...ALLOWED, ...makeTls().options });
  const form = ["POST / HTTP/1.1", "Host: x", "", ...ENVELOPE, "DATA", "x", "."].join("\r\n");
  expect(await (await dial(port)).codes(form, "NOOP")).toBe("554 closed");
  expect(await (await dial(port)).say("x".repeat(70_000))).toBe("421 an SMTP command is longer than 64 KB");
  expect(await (await dial(port)).codes("STARTTLS", "no handshake")).toBe("220 closed");
  const reset = await dial(port);
  await reset.codes(...ENVELOPE, "DATA");
  reset.socket.write("half a mail", () => reset.socket.resetAndDestroy());
  expect(await (await dial(port)).mail()).toMatch(/^250 /);
  expect(await stored()).toHaveLength(1);
});

test("a client that sends everything at once and closes its side gets every reply", async () => {
  const client = await dial((await listen(ALLOWED)).port);
  client.socket.end([...ENVELOPE, "DATA", "x", ".", ""].join("\r\n"));
  for (const code of ["250", "250", "354", "250 Ok: queued", "closed"]) expect(await client.reply()).toContain(code);
});

test("size and recipients have limits, and the connection outlives a refusal", async () => {
  const { port, stored } = await listen(ALLOWED);
  const client = await dial(port);
  expect(await client.say("EHLO x")).toContain("SIZE 52428800");
  expect(await client.say(`${ENVELOPE[0]} BODY=8BITMIME SIZE=52428801`)).toMatch(/^552 .* 50 MB/);
  expect(await client.mail("x".repeat(50 * 2 ** 20))).toMatch(/^552 .* 50 MB/);
  const recipients = Array.from({ length: 1001 }, (_, n) => `RCPT TO:<p${n}@example.com>`);
  expect(await client.codes(ENVELOPE[0], ...recipients, "DATA", ".")).toBe(`${"250 ".repeat(1001)}452 354 250`);
  expect((await stored()).map(({ taskData }) => taskData.email.length)).toEqual([1000]);
});

test("the connection past 100 is told to come back, and 5 silent minutes free a place", async () => {
  const { port } = await listen(ALLOWED);
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const [talking, ...silent] = await Promise.all(Array.from({ length: 100 }, () => dial(port)));
  expect((await dial(port)).greeting).toBe("421 Too many connections: the limit is 100");
  vi.advanceTimersByTime(299_000);
  await talking.say("NOOP");
  vi.advanceTimersByTime(1000);
  for (const { reply } of silent)
    expect([await reply(), await reply()]).toEqual([expect.stringMatching(/^421 /), "closed"]);
  expect(await talking.mail()).toMatch(/^250 /);
  expect((await dial(port)).greeting).toMatch(/^220 /);
});

test("a file queue that is full is a 451", async () => {
  const home = makeHome({ config: {} });
  const job = (n) => JSON.stringify({ id: `job_${n}`, taskName: "Big", taskData: "x".repeat(42 * 2 ** 20) });
  home.write("jobs.json", `[${[1, 2, 3, 4, 5, 6].map(job)}]`);
  const { port } = await listen(ALLOWED, home);
  expect(await (await dial(port)).mail("x".repeat(5 * 2 ** 20))).toMatch(/^451 .* limit is 256 MB/);
});

test.skipIf(lacks("redis-server"))("a server that is full or away is a 451, until it is back", async () => {
  const redis = await startRedis();
  onTestFinished(() => redis.stop());
  const home = makeHome({ config: { default: "redis", connections: { redis: redis.connection } } });
  const { port, stored } = await listen(ALLOWED, home);
  const client = await dial(port);
  await redis.cli("config", "set", "maxmemory", "1");
  expect(await client.mail()).toMatch(/^451 /);
  await redis.crash();
  expect(await client.mail()).toMatch(/^451 /);
  await redis.revive();
  expect(await client.mail()).toMatch(/^250 /);
  expect(await stored()).toHaveLength(1);
});

test("mail follows the settings to another queue, and waits with the client while they cannot be read", async () => {
  const { port, home, stored } = await listen(ALLOWED);
  const client = await dial(port);
  await client.mail();
  home.write(".env", "JOBQ_FILE='other.json");
  expect(await client.mail()).toMatch(/^451 .*\.env/);
  home.setEnv({ JOBQ_FILE: "other.json" });
  await client.mail();
  for (const name of ["jobs.json", "other.json"]) expect(await stored({ file: home.path(name) })).toHaveLength(1);
});
