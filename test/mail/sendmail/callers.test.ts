// The real programs, each given the wrapper's path, so that none reaches the machine's own sendmail.
import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { start } from "../../support/command.js";
import { lacks } from "../../support/programs.js";
import { makeSite } from "./support.js";

const SWIFT = "/usr/share/php/Swift/autoload.php";
const SYMFONY = "/usr/share/php/Symfony/Component/Mailer/autoload.php";

async function makeCaller() {
  const site = await makeSite({ config: { aliases: { root: "ops@example.com" } } });
  const wrapper = site.home.write("sendmail", (await site.sendmail("", "--wrapper")).stdout, 0o755);
  const run = async (program: string, args: string[], { input = "", env = {} } = {}) => {
    const { dir } = site.home;
    const result = await start(program, args, { input, cwd: dir, env: { HOME: dir, LANG: "C.UTF-8", ...env } }).ended;
    expect(result.code, result.stdout + result.stderr).toBe(0);
    return result.stdout;
  };
  const php = (code: string) => run("php", ["-d", `sendmail_path=${wrapper} -t -i`, "-r", code]);
  return { ...site, wrapper, run, php };
}

test.skipIf(lacks("php"))("PHP's mail() is true once the mail is queued, and false when it is not", async () => {
  const { php, deliver } = await makeCaller();
  const results = await php(String.raw`echo json_encode([
    mail("Ada <ada@example.com>", "Grüße", "één\n.\ntwee", ["Bcc" => "bob@example.com"], "-fbounces@example.com"),
    mail("", "Nobody", "x"),
  ]);`);
  expect(results).toBe("[true,false]");
  const [mail] = await deliver();
  expect(mail).toMatchObject({ from: "bounces@example.com", recipients: ["ada@example.com", "bob@example.com"] });
  expect(mail.parsed).toMatchObject({ subject: "Grüße", text: "één\n.\ntwee\n" });
  expect(mail.raw).not.toContain("bob@");
});

test.skipIf(lacks("bsd-mailx"))("bsd-mailx reaches root's alias", async () => {
  const { run, home, wrapper, deliver } = await makeCaller();
  const env = { MAILRC: home.write("mailrc", `set sendmail=${wrapper} sendwait\n`) };
  await run("bsd-mailx", ["-n", "-s", "Disks", "root"], { input: "95 % plein, déjà\n", env });
  expect(await deliver()).toMatchObject([
    {
      from: "app@example.com",
      recipients: ["ops@example.com"],
      parsed: { subject: "Disks", text: "95 % plein, déjà\n" },
    },
  ]);
});

test.skipIf(lacks("mutt"))("mutt sends an attachment", async () => {
  const { run, home, wrapper, deliver } = await makeCaller();
  const content = Buffer.from([0, 255, 10, 13]);
  const settings = home.write("muttrc", `set sendmail="${wrapper} -oem -oi" from=me@example.com copy=no\n`);
  const attach = ["-a", home.write("data.bin", content)];
  await run("mutt", ["-n", "-F", settings, "-s", "Data", "-b", "bob@example.com", ...attach, "--", "ada@example.com"], {
    input: "Here\n",
  });
  const [mail] = await deliver();
  expect(mail).toMatchObject({ from: "app@example.com", recipients: ["ada@example.com", "bob@example.com"] });
  expect(mail.parsed.attachments).toMatchObject([{ filename: "data.bin", content }]);
});

test.skipIf(lacks("git send-email", existsSync("/usr/lib/git-core/git-send-email")))(
  "a patch from git send-email applies",
  async () => {
    const { run, home, wrapper, deliver } = await makeCaller();
    const git = (...args: string[]) => run("git", ["-c", "user.name=Zoë", "-c", "user.email=z@example.com", ...args]);
    const content = "trailing  \n.\nFrom here\n\tnaïve =41\n";
    await git("init");
    await git("commit", "--allow-empty", "-m", "Start");
    await git("add", home.write("file", content));
    await git("commit", "-m", "Add a file");
    await git(
      "send-email",
      `--sendmail-cmd=${wrapper}`,
      "--confirm=never",
      "--8bit-encoding=UTF-8",
      "--to=list@example.com",
      "-1",
    );
    const [mail] = await deliver();
    await git("reset", "--hard", "HEAD~");
    await git("am", home.write("patch.eml", mail.bytes));
    expect(home.read("file")).toBe(content);
  },
);

const TWO_MAILS = [
  { from: "me@example.com", recipients: ["ada@example.com", "bob@example.com"], parsed: { subject: "Één" } },
  { parsed: { subject: "Twee", text: expect.stringMatching(/^\.\n\.dot\n?$/) } },
];

test.skipIf(lacks("Swift Mailer", existsSync(SWIFT)))("Swift Mailer sends two mails in one -bs session", async () => {
  const { php, wrapper, deliver } = await makeCaller();
  await php(String.raw`require "${SWIFT}";
    $mailer = new Swift_Mailer(new Swift_SendmailTransport("${wrapper} -bs"));
    foreach (["Één", "Twee"] as $subject) $mailer->send((new Swift_Message($subject, ".\n.dot"))
      ->setFrom("me@example.com")->setTo("ada@example.com")->setBcc("bob@example.com"));`);
  expect(await deliver()).toMatchObject(TWO_MAILS);
});

test.skipIf(lacks("Symfony Mailer", existsSync(SYMFONY)))("Symfony sends two mails in one -bs session", async () => {
  const { php, wrapper, deliver } = await makeCaller();
  await php(String.raw`require "${SYMFONY}";
    $transport = new Symfony\Component\Mailer\Transport\SendmailTransport("${wrapper} -bs");
    foreach (["Één", "Twee"] as $subject) $transport->send((new Symfony\Component\Mime\Email())->subject($subject)
      ->text(".\n.dot")->from("me@example.com")->to("ada@example.com")->bcc("bob@example.com"));`);
  expect(await deliver()).toMatchObject(TWO_MAILS);
});
