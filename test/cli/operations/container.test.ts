// The commands and settings of docs/containers.md, run as plain processes on loopback.
import { expect, test } from "vitest";
import { dial, portOf } from "../../mail/listen/support.js";
import { example } from "../../support/examples.js";
import { makeHome, relayForTest } from "../../support/home.js";
import { until } from "../../support/wait.js";

test("the compose file's two services pass an app's mail on, from an empty volume, and publish no port", async () => {
  const relay = await relayForTest({
    authOptional: false,
    onAuth: ({ password }, _, done) => done(null, { user: password === "from the file" && "app" }),
  });
  const home = makeHome();
  const compose = example("docs/containers.md", "compose.yaml")
    .replace("/run/secrets/smtp_pass", makeHome().write("smtp_pass", "from the file\n"))
    .replace("smtp.example.com", "127.0.0.1")
    .replace("0.0.0.0:2525", "127.0.0.1:0")
    .replaceAll("172.30.0.", "127.30.0.");
  expect(compose).not.toContain("ports:");
  const [run, alive, listen] = compose.match(/(?<=command: |test: jobq ).*/g).map((line) => line.split(" "));
  const settings = Object.fromEntries(compose.match(/SMTP_\w+: .*/g).map((line) => line.split(": ")));
  const env = { ...settings, SMTP_PORT: relay.env.SMTP_PORT };
  const health = async () => (await home.start(alive, { env }).ended).code;

  expect(await health()).toBe(1);
  const worker = home.start(run, { env });
  await until(async () => (await health()) === 0);
  const listener = home.start(listen);
  const app = await dial(await portOf(listener), "127.30.0.5");
  expect(await app.mail()).toMatch(/^250 /);
  await app.say("QUIT");
  await until(() => relay.mails.length > 0);
  expect(relay.mails).toMatchObject([{ user: "app", recipients: ["ada@example.com"] }]);
  for (const { child, ended } of [listener, worker]) {
    child.kill("SIGTERM");
    expect(await ended).toMatchObject({ code: 0, stderr: "" });
  }
});
