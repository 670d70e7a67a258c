import { readFileSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { Job } from "../../src/index.js";
import { ROOT } from "../support/command.js";
import { addressOf } from "../support/dashboard.js";
import { makeHome, relayForTest } from "../support/home.js";
import { freePort } from "../support/ports.js";
import { lacks } from "../support/programs.js";
import { startBeanstalkd } from "../support/servers/beanstalkd.js";
import { ask, mailTo, queueOf, startWeb } from "./support.js";

const TOKEN = "a-lasting+token/of-some-length";
const PAGES = ["./", "jobs", "history", "mailings", "schedules"];
const SENDER = { SMTP_HOST: "127.0.0.1", SMTP_FROM: "app@example.com" };

test("it binds to loopback, needs the token for everything, and trades it for a cookie that has a path of its own", async () => {
  const web = await startWeb(makeHome());
  expect(web.address.hostname).toBe("127.0.0.1");
  for (const path of [...PAGES, "app.css", "mail?id=x", "nowhere", "./?token=wrong", "./?token="])
    expect((await web.get(path, { cookie: undefined })).status, path).toBe(401);
  expect((await web.get("./", { cookie: `${web.cookie}0` })).status).toBe(401);

  const { status, headers } = await ask(new URL(`jobs${web.address.search}&state=failed`, web.address));
  const [, base] = /^jobq_web=\w+; Path=(\/\w{24}\/); HttpOnly; SameSite=Lax$/.exec(headers["set-cookie"][0]);
  expect([status, headers.location]).toEqual([303, `${base}jobs?state=failed`]);
  expect((await web.get(base, { cookie: undefined })).status).toBe(401);
  expect(JSON.stringify(await web.get("./", { cookie: undefined }))).not.toContain(base.slice(1, -1));
  for (const path of [...PAGES, "nowhere"]) {
    const page = await web.get(path);
    expect(page.status).toBe(path === "nowhere" ? 404 : 200);
    expect(page.headers["content-security-policy"]).toContain("default-src 'none'");
    expect(page.text + web.output.stderr).not.toContain(web.address.searchParams.get("token"));
  }
  web.child.kill("SIGTERM");
  expect((await web.ended).code).toBe(0);
});

test("a foreign Host or Origin is refused, a GET changes nothing, and a tunnel on another port works", async () => {
  const home = makeHome();
  const [web, queue] = [await startWeb(home), queueOf(home)];
  for (const host of ["example.com", "localhost.example.com", "192.0.2.1"])
    expect((await web.get("./", { host })).status, host).toBe(403);
  for (const origin of ["https://example.com", "http://127.0.0.1:1", "null", undefined])
    expect((await web.post("act?action=pause", "", { origin })).status, origin).toBe(403);
  expect((await web.get("act?action=pause")).status).toBe(404);
  expect((await queue.conditions()).pauses).toEqual([]);

  const tunnel = { host: "localhost:9000", origin: "http://localhost:9000" };
  const cookie = (await ask(web.address, { headers: tunnel })).headers["set-cookie"][0].split(";")[0];
  const paused = await web.post("act?action=pause&back=//example.com", "", { ...tunnel, cookie });
  expect(paused.headers.location).toMatch(/^\.\/\?outcome=/);
  expect((await queue.conditions()).pauses).toHaveLength(1);
});

test("behind a proxy it serves under the public path, and neither prints a lasting token nor gives it to tasks", async () => {
  const home = makeHome({
    env: { JOBQ_WEB_TOKEN: TOKEN, JOBQ_WEB_URL: "https://ops.example.com/jobq" },
    config: { tasks: { Env: { command: ["sh", "-c", "env > env.txt"] } } },
  });
  const port = await freePort();
  const web = home.start(["web", "--port", String(port)]);
  expect((await addressOf(web)).href).toBe("https://ops.example.com/jobq/");
  const proxied = (path, headers = {}, method = "GET") =>
    ask(new URL(`http://127.0.0.1:${port}/jobq/${path}`), { method, headers: { host: "ops.example.com", ...headers } });
  const { headers } = await proxied(`?token=${TOKEN}`);
  expect(headers.location).toMatch(/^\/jobq\/\w{24}\/$/);
  expect(headers["set-cookie"][0]).toMatch(/Max-Age=\d+; Path=\/jobq\/\w{24}\/; HttpOnly; Secure/);
  const cookie = headers["set-cookie"][0].split(";")[0];
  expect((await proxied("jobs", { cookie })).text).toContain(`href="${headers.location}app.css"`);
  expect((await proxied("act?action=resume", { cookie, origin: "https://ops.example.com" }, "POST")).status).toBe(303);
  expect(web.output.stdout + web.output.stderr).not.toContain(TOKEN);

  await home.add("--task", "Env");
  await home.jobq("run");
  expect(home.read("env.txt")).toContain("JOBQ_HOME");
  expect(home.read("env.txt")).not.toContain(TOKEN);
});

test("a weak token, an empty host and a port that is taken are refused with the reason", async () => {
  const home = makeHome();
  const weak = await home.start(["web"], { env: { JOBQ_WEB_TOKEN: "short" } }).ended;
  expect(weak).toMatchObject({ code: 78, stderr: expect.stringContaining("at least 16") });
  expect((await home.jobq("web", "--host", "")).code).toBe(64);
  const taken = await home.jobq("web", "--port", (await startWeb(home)).address.port);
  expect(taken).toMatchObject({ code: 69, stderr: expect.stringContaining("another program is using it") });
});

test("--read-only shows no way to change anything, and the server refuses each", async () => {
  const home = makeHome({
    env: SENDER,
    config: { tasks: { A: { command: ["true"] } }, schedules: { s: { cron: "0 2 * * *", task: "A" } } },
  });
  const queue = queueOf(home);
  const id = await queue.addJob(mailTo("a@example.com"), { mailing: "s", delay: "1h" });
  const before = await queue.getJobs();
  const web = await startWeb(home, ["--read-only"]);
  for (const path of [...PAGES, `job?id=${id}`, "mailing?name=s"])
    expect((await web.get(path)).text, path).not.toMatch(/method="post"|confirm\?|checkbox/);
  for (const action of [
    "pause",
    "resume",
    "liftHolds",
    "retry",
    "remove",
    "stop",
    "readdress",
    "resend",
    "stopMailing",
    "runSchedule",
    "pauseSchedule",
    "resumeSchedule",
  ])
    expect(
      (await web.post(`act?action=${action}&id=${id}&name=s&address=a@example.com`, "to=b@example.com")).status,
    ).toBe(403);
  expect(await queue.getJobs()).toEqual(before);
});

test("no request chooses a task or data, or changes what a command runs", async () => {
  const home = makeHome({
    config: {
      allowCommands: true,
      tasks: { A: { command: ["true"] } },
      schedules: { s: { cron: "0 2 * * *", task: "A" } },
    },
  });
  const queue = queueOf(home);
  const ids = [
    await queue.addCommand(["echo", "a@example.com"]),
    await queue.addJob(new Job("A", { email: "a@example.com" })),
  ];
  const before = await queue.getJobs();
  const web = await startWeb(home);
  const extras = 'task=B&data={"x":1}&command=false&to=b@example.com';
  for (const id of ids) await web.post(`act?action=readdress&id=${id}&address=a@example.com&${extras}`, extras);
  for (const action of ["add", "constructor"]) expect((await web.post(`act?action=${action}`)).status).toBe(404);
  await web.post("act?action=remove");
  await web.post("act?action=stopMailing");
  expect(await queue.getJobs()).toEqual(before);
  await web.post(`act?action=runSchedule&name=s&${extras}`, extras);
  expect((await queue.getJobs()).slice(2)).toMatchObject([{ taskName: "A", taskData: {} }]);
});

test("a secret of the settings is hidden in a command's output, its error and its data", async () => {
  const script = 'echo "key $SHOP_API_KEY at $DATABASE_URL"; echo "$SHOP_API_KEY" >&2; exit 1';
  const home = makeHome({
    env: { SHOP_API_KEY: "k<e>y&12345", DATABASE_URL: "postgres://app:hunter2hunter2@127.0.0.1/shop" },
    config: { tasks: { Tell: { command: ["sh", "-c", script], attempts: 1 } } },
  });
  const id = await home.add("--task", "Tell", "--data", '{"userPassword": "open sesame"}');
  await home.jobq("run");
  const web = await startWeb(home);
  for (const path of [...PAGES, `job?id=${id}`, `log?id=${id}`])
    expect((await web.get(path)).text, path).not.toMatch(/12345\b(?<=(&|&amp;)12345)|hunter2|sesame/);
  expect((await web.get(`job?id=${id}`)).text).toContain("key [hidden] at postgres://app:[hidden]@127.0.0.1/shop");
});

test("each recipient is given their own reason, and a held mail says what holds it", async () => {
  const replies = { gone: [550, "5.1.1 No such user"], full: [452, "4.2.2 Mailbox full"] };
  const relay = await relayForTest({
    onRcptTo({ address }, _session, reply) {
      const [responseCode, text] = replies[address.split("@")[0]] ?? [];
      reply(text && Object.assign(new Error(text), { responseCode }));
    },
  });
  const home = makeHome({ env: relay.env });
  const id = await home.addMail("gone@example.com, full@example.com, fine@example.com");
  await home.jobq("run");
  const web = await startWeb(home);
  const { text } = await web.get(`job?id=${id}`);
  expect(text).toContain("gone@example.com</b> did not get the mail, because there is no mailbox");
  expect(text).toContain("full@example.com</b> does not have the mail yet, because the mailbox is full");

  home.setEnv({ ...relay.env, SMTP_PORT: await freePort() });
  const held = await home.addMail("fine@example.com");
  await home.jobq("run");
  expect((await web.get(`job?id=${held}`)).text).toContain("On hold, and kept until this is mended");
});

test("an attachment is only a download, whatever its name and type", async () => {
  const home = makeHome({ env: SENDER });
  const attachments = [{ filename: 'résumé "1".html', contentType: "text/html", content: Buffer.from("<h1>Hi</h1>") }];
  const id = await queueOf(home).addJob(mailTo("a@example.com", { attachments }));
  const web = await startWeb(home);
  const { headers, text } = await web.get(`attachment?id=${id}&number=1`);
  expect(text).toContain("<h1>Hi</h1>");
  expect(headers["content-type"]).toBe("application/octet-stream");
  expect(headers["content-disposition"]).toBe(
    `attachment; filename="r_sum_ _1_.html"; filename*=UTF-8''r%C3%A9sum%C3%A9%20%221%22.html`,
  );
  expect((await web.get(`attachment?id=${id}&number=2`)).status).toBe(404);
});

test("a damaged queue or a wrong setting gives a page that says so, until it is mended", async () => {
  const home = makeHome();
  const web = await startWeb(home);
  home.write("jobs.json", '[{"taskName": ');
  expect(await web.get("jobs")).toMatchObject({ status: 503, text: expect.stringContaining("file is damaged") });
  home.write("jobs.json", "[]");
  home.write("config.json", "{");
  expect(await web.get("jobs")).toMatchObject({ status: 503, text: expect.stringContaining("A setting is wrong") });
  home.configure({ tasks: { A: { command: ["true"] } }, schedules: { added: { cron: "0 2 * * *", task: "A" } } });
  expect((await web.get("schedules")).text).toContain("At 02:00");
  expect((await web.get("jobs?queue=a,b")).status).toBe(400);
  expect((await web.get("jobs?page=-1&state=x")).status).toBe(200);
});

test("a server that is down gives a page that says so, without its password", async () => {
  const url = `redis://:hunter2hunter2@127.0.0.1:${await freePort()}`;
  const web = await startWeb(makeHome({ config: { default: "r", connections: { r: { driver: "redis", url } } } }));
  const { status, text } = await web.get("./");
  expect(status).toBe(503);
  expect(text).toContain("cannot be reached");
  expect(text).not.toContain("hunter2");
});

describe.skipIf(lacks("beanstalkd"))("on a broker", () => {
  test("it counts waiting jobs, lists the failed, and says what it cannot list", async () => {
    const server = await startBeanstalkd();
    onTestFinished(() => server.stop());
    const home = makeHome({
      config: {
        default: "b",
        connections: { b: server.connection },
        tasks: { Fail: { command: ["false"], attempts: 1 } },
      },
    });
    const failed = await home.add("--task", "Fail");
    await home.jobq("run");
    const waiting = await home.add("--task", "Fail");
    const web = await startWeb(home);
    for (const path of [...PAGES, `job?id=${failed}`, "history?search=x"])
      expect((await web.get(path)).status, path).toBe(200);
    const { text } = await web.get("jobs");
    expect(text).toContain("cannot list its waiting jobs");
    expect(text).toContain("Waiting <span>1</span>");
    expect(text).toContain(failed);
    expect((await web.get(`job?id=${waiting}`)).text).toContain("cannot show that");
  });
});

test("neither the command's bundle nor the library holds the web server", () => {
  const holdsIt = (name: string) => /require\("@?hono/.test(readFileSync(`${ROOT}dist/${name}.js`, "utf8"));
  expect(["cli", "index", "web"].filter(holdsIt)).toEqual(["web"]);
});
