import { chmodSync, existsSync, readdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { makeHome, modeOf, relayForTest } from "../support/home.js";
import { canSwitchUser, commandOfUser } from "../support/other-user.js";
import { freePort } from "../support/ports.js";
import { lacks } from "../support/programs.js";
import { until } from "../support/wait.js";

const BACKLOG = 3000;

const envText = (variables: object) =>
  Object.entries(variables)
    .map(([name, value]) => `${name}=${value}\n`)
    .join("");
const mail = (email: string, fields = {}) => ({
  taskName: "Send Email",
  taskData: { email, subject: "Hi", text: "Hi", ...fields },
});
const recipientsAt = (relay) => relay.mails.flatMap(({ recipients }) => recipients).sort();

async function twoAccounts({ config = {}, newsRelay = {}, newsEnv = {} } = {}) {
  const [own, news] = [await relayForTest(), await relayForTest(newsRelay)];
  const home = makeHome({ env: own.env, config });
  home.write("accounts/news.env", envText({ ...news.env, SMTP_FROM: "News <news@example.com>", ...newsEnv }));
  const queue = (mails: object[]) => home.add("--batch", home.write("batch.json", JSON.stringify(mails)));
  return { home, own, news, queue };
}

describe("a mail takes", () => {
  test("the account that it names, else its sender's, else the default", async () => {
    const { home, own, news, queue } = await twoAccounts();
    await home.addMail("named@example.com", "--account", "NEWS", "--from", "app@example.com");
    await queue([
      mail("sender@example.com", { from: "N <NEWS@example.com>" }),
      mail("plain@example.com"),
      mail("stranger@example.com", { from: "x@example.com" }),
      mail("insists@example.com", { from: "news@example.com", smtpAccount: "default" }),
    ]);
    await home.start(["sendmail", "-t"], { input: "From: news@example.com\nTo: piped@example.com\n\nHi\n" }).ended;
    expect((await home.jobq("run")).code).toBe(0);
    expect(recipientsAt(news)).toEqual(["named@example.com", "piped@example.com", "sender@example.com"]);
    expect(recipientsAt(own)).toEqual(["insists@example.com", "plain@example.com", "stranger@example.com"]);
  });

  test("nothing from the environment, .env or the default account's rate limit", async () => {
    const { home, own, news, queue } = await twoAccounts({
      config: { tasks: { "Send Email": { rateLimit: "1/1h" } } },
    });
    home.setEnv({ ...own.env, SMTP_BOUNCE_TO: "bounces@example.com" });
    await queue([1, 2].map((n) => mail(`${n}@example.com`, { smtpAccount: "news" })));
    await home.start(["run"], { env: { SMTP_USER: "shell", SMTP_PASS: "from-the-shell" } }).ended;
    expect(news.mails.map(({ from, user }) => [from, user])).toEqual(Array(2).fill(["news@example.com", undefined]));
  });

  test.each(["../x", "a/b", ".hidden", ""])("no account named %j", async (name) => {
    const home = makeHome();
    expect(
      (await home.jobq("add", "--to", "a@example.com", "--subject", "-", "--text", "-", "--account", name)).code,
    ).toBe(65);
    expect((await home.jobq("init", "--account", name)).code).toBe(64);
    expect(readdirSync(home.dir)).toEqual([]);
  });
});

describe.each([["run"], ["run", "--concurrency", "2"], ["run", "--watch"]].map((args) => ({ args })))(
  "under $args, one account is not delayed",
  ({ args }) => {
    const never = () => new Promise(() => {});
    const troubles = {
      down: async () => ({ newsEnv: { SMTP_PORT: await freePort() } }),
      "silent after connecting": async () => ({ newsRelay: { onConnect: never } }),
      "silent after a message": async () => ({ newsRelay: { beforeReply: never } }),
      "held for its settings": async () => ({ newsEnv: { SMTP_TLS: "wrong" } }),
      "rate-limited": async () => ({ config: { accounts: { news: { rateLimit: "2/1h" } } } }),
    };
    test.for(Object.keys(troubles))("by a backlog for another that is %s", async (trouble) => {
      const { home, own, news, queue } = await twoAccounts(await troubles[trouble]());
      const backlog = Array.from({ length: BACKLOG }, (_, n) => mail(`${n}@example.com`, { smtpAccount: "news" }));
      await queue([...backlog, mail("first@example.com"), mail("second@example.com")]);
      home.start(args);
      await until(() => own.mails.length === 2);
      await home.addMail("later@example.com");
      // Cron starts the next run, whether or not the last has ended.
      if (!args.includes("--watch")) home.start(args);
      await until(() => own.mails.length === 3);
      expect(news.mails.length).toBeLessThanOrEqual(2);
    });
  },
);

describe("mail for an account that", () => {
  test.each([true, false])("does not exist is held until it does (other accounts: %s)", async (hasAccounts) => {
    const relay = await relayForTest();
    const home = makeHome({ env: relay.env });
    if (hasAccounts) home.write("accounts/other.env", envText(relay.env));
    await home.addMail("held@example.com", "--account", "news");
    await home.addMail("ada@example.com");
    expect(await home.jobq("run")).toMatchObject({
      code: 78,
      stderr: expect.stringContaining("jobq init --account news"),
    });
    expect(recipientsAt(relay)).toEqual(["ada@example.com"]);
    for (const command of ["list", "status", "doctor"]) {
      const { stdout, stderr } = await home.jobq(command);
      expect(stdout + stderr, command).toContain('there is no account "news"');
    }
    const flags = ["--smtp-host", "127.0.0.1", "--smtp-port", relay.env.SMTP_PORT, "--smtp-from", "n@example.com"];
    await home.jobq("init", "--account", "news", ...flags);
    expect(modeOf(home.path("accounts/news.env"))).toBe(0o600);
    await until(async () => (await home.jobq("run")).stdout.includes("1 done"));
    expect(relay.mails[1]).toMatchObject({ from: "n@example.com", recipients: ["held@example.com"] });
  });

  test("has a slip in its file is held, and does not go through the default one", async () => {
    const { home, own, queue } = await twoAccounts({ newsEnv: { SMTP_PASS: "hunter2#hunter2" } });
    await queue([
      mail("held@example.com", { from: "news@example.com" }),
      mail("ada@example.com", { from: "x@example.com" }),
    ]);
    const { stdout, stderr } = await home.jobq("run");
    expect(stderr).toMatch(/Send Email \(news\) is held: .*news.env: line 4/);
    expect(stdout + stderr).not.toContain("hunter2");
    expect(recipientsAt(own)).toEqual(["ada@example.com"]);
  });
});

test("each account has a concurrency and a rate limit of its own", async () => {
  let [inFlight, isOpen] = [0, false];
  // The first mail goes alone, to prove the login.
  const beforeReply = async () => ++inFlight === 1 || until(() => isOpen);
  const config = { accounts: { news: { concurrency: 3, rateLimit: "4/90m" } } };
  const { home, news, queue } = await twoAccounts({ config, newsRelay: { beforeReply } });
  await queue([1, 2, 3, 4, 5].map((n) => mail(`${n}@example.com`, { smtpAccount: "news" })));
  const run = home.start(["run"]);
  await until(() => inFlight === 4);
  isOpen = true;
  await run.ended;
  expect(news.mails).toHaveLength(4);
  expect((await home.jobq("status")).stdout).toContain("1 waiting; at most 4/90m; 3 at a time");
});

test("a watching run takes up an account that is created later", async () => {
  const { home, own, news } = await twoAccounts();
  await home.addMail("ada@example.com", "--account", "shop");
  const run = home.start(["run", "--watch"]);
  await until(() => run.output.stderr.includes('there is no account "shop"'));
  home.write("accounts/shop.env", envText(news.env));
  await until(() => news.mails.length === 1);
  expect(own.mails).toEqual([]);
});

test.skipIf(lacks("root, to act as other users", canSwitchUser))(
  "a user who cannot read accounts/ can add",
  async () => {
    const home = makeHome();
    home.write("accounts/news.env", "SMTP_PASS=private\n");
    chmodSync(home.path("accounts"), 0o700);
    chmodSync(home.dir, 0o777);
    const flags = [
      "--home",
      home.dir,
      "--account",
      "news",
      "--to",
      "ada@example.com",
      "--subject",
      "Hi",
      "--text",
      "Hi",
    ];
    expect((await commandOfUser(4001)("add", ...flags)).stderr).not.toContain("account");
    expect(await home.list()).toMatchObject([{ taskData: { smtpAccount: "news" } }]);
  },
);

test("status and doctor cover each account, and show no secret", async () => {
  const onAuth = ({ password }, _, reply) => reply(Object.assign(new Error(`bad ${password}`), { responseCode: 535 }));
  const newsEnv = { SMTP_USER: "news", SMTP_PASS: "correct-horse" };
  const { home, news } = await twoAccounts({ newsRelay: { onAuth }, newsEnv });
  await home.addMail("ada@example.com", "--account", "news");
  const [run, status, doctor] = [await home.jobq("run"), await home.jobq("status"), await home.jobq("doctor")];
  expect(status.stdout).toContain(`news: 127.0.0.1:${news.port}; 1 waiting; held`);
  expect(doctor.stdout).toMatch(/account news: .*535/);
  expect(JSON.stringify([run, status, doctor, await home.jobq("status", "--json")])).not.toContain("correct-horse");
});

describe("SMTP_SAVE_TO", () => {
  const env = { SMTP_SAVE_TO: "outbox", SMTP_FROM: "app@example.com" };

  test("writes private files inside its folder, and every report says so", async () => {
    const home = makeHome({ env });
    home.write("jobs.json", JSON.stringify([{ id: "../../escape", ...mail("ada@example.com") }]));
    for (const command of ["run", "history", "status", "doctor"])
      expect((await home.jobq(command)).stdout, command).toMatch(/not sent, but saved as|SMTP_SAVE_TO is .*outbox/);
    const files = readdirSync(home.path("outbox")).map((name) => `outbox/${name}`);
    expect(files).toEqual([expect.stringMatching(/escape.*\.eml$/)]);
    expect(home.read(files[0])).toContain("To: ada@example.com\r\n");
    expect([modeOf(home.path("outbox")), modeOf(home.path(files[0]))]).toEqual([0o700, 0o600]);
    await home.addMail("bob@example.com");
    expect((await home.jobq("run", "--quiet")).stderr).toContain("saved and not sent");
  });

  test("is an error beside SMTP_HOST, and the mail is kept", async () => {
    const relay = await relayForTest();
    const home = makeHome({ env: { ...relay.env, ...env } });
    await home.addMail("ada@example.com");
    expect(await home.jobq("run")).toMatchObject({ code: 78, stderr: expect.stringContaining("are both set") });
    expect([relay.counts.connections, existsSync(home.path("outbox"))]).toEqual([0, false]);
    expect(await home.list()).toMatchObject([{ attempts: 0 }]);
  });
});
