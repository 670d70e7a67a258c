import { expect, onTestFinished, test } from "vitest";
import { makeHome, relayForTest } from "../support/home.js";
import { lacks } from "../support/programs.js";
import { askBeanstalkd, startBeanstalkd } from "../support/servers/beanstalkd.js";
import { until } from "../support/wait.js";

const [STUCK, BEHIND] = [100, 10];

test.skipIf(lacks("beanstalkd"))("on beanstalkd, one look gets past the backlog of an account that hangs", async () => {
  const server = await startBeanstalkd();
  onTestFinished(() => server.stop());
  const [own, news] = [await relayForTest(), await relayForTest({ onConnect: () => new Promise(() => {}) })];
  const home = makeHome({ env: own.env, config: { default: "tubes", connections: { tubes: server.connection } } });
  home.write("accounts/news.env", `SMTP_HOST=127.0.0.1\nSMTP_PORT=${news.env.SMTP_PORT}\nSMTP_FROM=news@example.com\n`);
  const mails = (count, smtpAccount) =>
    Array(count).fill({
      taskName: "Send Email",
      taskData: { email: "a@example.com", subject: "Hi", text: "Hi", smtpAccount },
    });
  await home.add(
    "--batch",
    home.write("batch.json", JSON.stringify([...mails(STUCK, "news"), ...mails(BEHIND, "default")])),
  );
  home.start(["run"]);
  await until(() => own.mails.length === BEHIND);
  // beanstalkd numbers the jobs in order. The second is at the front of the backlog, so every claim has taken it.
  const claims = Number(/reserves: (\d+)/.exec(await askBeanstalkd(server.connection.port, "stats-job 2"))[1]);
  // Doubling the claim would take eight for each mail.
  expect(claims).toBeLessThan(4 * BEHIND);
});
