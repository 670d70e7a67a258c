import { existsSync, mkdirSync } from "node:fs";
import { expect, test } from "vitest";
import { withoutComments } from "../../src/codec/json/syntax.js";
import { JobQueue } from "../../src/index.js";
import { makeHome } from "../support/home.js";

const CRONTAB = String.raw`MAILTO=ops@example.com
GREETING = " hello $HOME "
# Keep a week of "dumps" */
0 2 * * *	echo "$GREETING" $(date +\%Y | wc -c) > greeting
@reboot /usr/local/bin/tunnel
* * * * * /usr/bin/node /opt/jobq/bin/jobq.js run >>/tmp/log 2>&1 # jobq:0123abcd

CRON_TZ=Europe/Berlin
MAILTO="ada@example.com, bob@example.com"
30 8 * * mon-fri cat > letter%Joe,%%it's 100\% done%
SHELL=/bin/bash
MAILTO=""
@daily cat > input; [[ -n $BASH_VERSION ]] && echo bash > shell
61 * * * * true
`;

async function imported(crontab: string | Buffer, config = {}) {
  const result = await new JobQueue({ home: makeHome({ config }).dir }).importCrontab(crontab);
  return { ...result, json: JSON.parse(withoutComments(result.settings)) };
}

test("the user's crontab becomes settings that do the same work, and nothing is changed", async () => {
  const home = makeHome();
  home.write("crontab", CRONTAB);
  home.write(
    "bin/crontab",
    `#!/bin/sh\n[ "$*" = -l ] || touch "$JOBQ_HOME/written"\ncat "$JOBQ_HOME/crontab"\n`,
    0o700,
  );
  mkdirSync(home.path("user"));
  const env = { PATH: `${home.path("bin")}:/usr/bin:/bin`, HOME: home.path("user") };
  const { code, stdout, stderr } = await home.start(["schedules", "--import"], { env }).ended;
  expect([code, existsSync(home.path("written")), existsSync(home.path("config.json"))]).toEqual([0, false, false]);
  expect(stdout).toContain('// Keep a week of "dumps" */\n    "echo": {');
  expect(stderr).toMatch(
    /@reboot is not a time.*line 5:.*"61 \* \* \* \*".*line 14:.*delete.*line 4:.*line 10:.*line 13:/s,
  );
  expect(stdout + stderr).not.toContain("jobq.js");
  const { notify, schedules } = JSON.parse(withoutComments(stdout));
  expect(notify).toEqual({ to: "ops@example.com" });
  expect(
    Object.values(schedules).map(({ cron, timezone, catchUp, notify, mailTo }) => [
      cron,
      timezone,
      catchUp,
      notify,
      mailTo,
    ]),
  ).toEqual([
    ["0 2 * * *", undefined, false, "output", undefined],
    ["30 8 * * mon-fri", "Europe/Berlin", false, "output", ["ada@example.com", "bob@example.com"]],
    ["@daily", "Europe/Berlin", false, undefined, undefined],
  ]);

  home.write("config.json", stdout);
  const queue = new JobQueue({ home: home.dir });
  for (const name of Object.keys(schedules)) await queue.runSchedule(name);
  expect(await queue.executeJobs().finally(() => queue.close())).toMatchObject({ done: 3, failed: 0 });
  expect(["greeting", "letter", "input", "shell"].map((name) => home.read(`user/${name}`))).toEqual([
    " hello $HOME  5\n",
    "Joe,\n\nit's 100% done\n",
    "",
    "bash\n",
  ]);
});

test.each([
  ["Windows line ends and a byte-order mark", `\ufeff${CRONTAB.replaceAll("\n", "\r\n")}`],
  ["UTF-16", Buffer.from(`\ufeff${CRONTAB}`, "utf16le")],
  ["indented lines, spaces at their ends, and no last line end", CRONTAB.trim().replace(/^(.*[^%])$/gm, "  $1  ")],
])("a crontab with %s gives the same settings", async (_, crontab) => {
  expect((await imported(crontab)).settings).toBe((await imported(CRONTAB)).settings);
});

test("schedules are named after their scripts, and never as one that exists", async () => {
  const commands = ["/opt/backup.sh full", "nice sh /opt/Backup.sh", "cd /srv && LANG=C php artisan.php go", "日本"];
  const { json } = await imported(commands.map((line) => `@daily ${line}\n`).join(""), { schedules: { backup: {} } });
  expect(Object.keys(json.schedules)).toEqual(["backup-2", "Backup-3", "artisan", "job"]);
});

test("mail to a local user goes where the aliases say, or else is named", async () => {
  const crontab = "MAILTO=root\nHOME=/srv\n@daily ls";
  expect((await imported(crontab, { aliases: { root: "ops@example.com" } })).json).toMatchObject({
    notify: { to: "ops@example.com" },
    schedules: { ls: { cwd: "/srv" } },
  });
  expect((await imported(crontab)).remarks.join()).toContain("local user root");
  expect((await imported(`${crontab}\nMAILTO=ada@example.com\n@daily pwd`)).remarks.join()).toContain(
    "local user root, who has no address here. That output goes to ada@example.com instead",
  );
});

test("MAILTO follows aliases as mail does, so default takes no stray word", async () => {
  const aliases = { default: "team", team: "ops@example.com" };
  const to = (name: string) => imported(`MAILTO=${name}\n@daily ls`, { aliases });
  expect((await to("root")).json.notify).toEqual({ to: "ops@example.com" });
  const { json, remarks } = await to("grace");
  expect([json.notify, remarks.join()]).toEqual([undefined, expect.stringContaining("local user grace")]);
});

test("the user is told to join the schedules to those that config.json has", async () => {
  const { remarks } = await imported("@daily ls", { schedules: { old: { cron: "@daily", command: "true" } } });
  expect(remarks.join()).toContain('has "schedules" already');
});

test.each(["0 2 * * * root /opt/backup.sh", "*/5 * * * * jobq status --check && ping", "0 2 * * *", "0 0 30 2 * ls"])(
  "%s stays in the crontab",
  async (text) => {
    expect(await imported(text)).toMatchObject({ converted: [], notConverted: [{ number: 1, text }] });
  },
);
