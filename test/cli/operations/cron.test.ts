import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { start } from "../../support/command.js";
import { makeHome, modeOf, temporaryFolder } from "../../support/home.js";
import { makeShell } from "../../support/shell.js";

/** What each kind of cron hands to the shell. A bare % ends the command, except in BusyBox. */
const CRONS = {
  Vixie: (command) => /^(?:\\.|[^%\\])*/.exec(command)[0].replace(/\\([%\\])/g, "$1"),
  BusyBox: (command) => command,
};

function runAsCron(line: string, cron = "Vixie") {
  const command = CRONS[cron](line.trim().replace(/^(\S+ ){5}/, ""));
  return start("/bin/sh", ["-c", `umask 022; ${command}`], { env: { PATH: "/nowhere", HOME: undefined } }).ended;
}

test.each(Object.keys(CRONS))("under %s cron, the line works with a new home of any name", async (cron) => {
  const shell = makeShell();
  const home = join(temporaryFolder(), `100% o'clock \\\\ \\% $HOME # é`);
  const { stdout: line } = await shell.jobq(["cron", "--home", home]);
  expect(existsSync(home)).toBe(false);
  expect(await runAsCron(line, cron)).toMatchObject({ code: 0, stdout: "", stderr: "" });
  expect([modeOf(home), modeOf(join(home, "jobq.log"))]).toEqual([0o700, 0o600]);

  const { stdout: id } = await shell.jobq(["add", "--home", home, "--task", "Run Command"]);
  await runAsCron(line, cron);
  expect(readFileSync(join(home, "jobq.log"), "utf8")).toContain(id.trim());
});

test("the line runs the file that this shell chose, and leaves the tasks' umask alone", async () => {
  const home = makeHome({ config: { tasks: { Touch: { command: ["touch", "made"] } } } });
  await home.add("--task", "Touch", "--file", home.path("other.json"));
  const env = { JOBQ_HOME: home.dir, JOBQ_FILE: "other.json" };
  await runAsCron((await makeShell().jobq(["cron"], { env, cwd: home.dir })).stdout);
  expect(modeOf(home.path("made"))).toBe(0o644);
});

test("the line carries this shell's connection, and warns of settings that cron will not see", async () => {
  const home = makeHome({ config: { connections: { lite: { driver: "database", url: "sqlite:q.sqlite" } } } });
  const env = { JOBQ_HOME: home.dir, JOBQ_CONNECTION: "lite", SMTP_PASS: "secret" };
  const { stdout, stderr } = await makeShell().jobq(["cron"], { env });
  expect(stdout).toContain(" --connection lite ");
  expect(stderr).toContain("SMTP_PASS");
  expect(stdout + stderr).not.toContain("secret");
});

test("install and remove can be repeated, and change only the queue's own line", async () => {
  const shell = makeShell();
  const [one, two] = [temporaryFolder(), temporaryFolder()];
  const cron = async (...args) => JSON.parse((await shell.jobq(["cron", "--json", ...args])).stdout);
  const { line } = await cron("--home", one);
  const theirs = `MAILTO=ops@example.com\n\n# caf\xe9\n#${line}\n0 3 * * * jobq run --home ${one}`;
  shell.setCrontab(theirs);

  expect((await cron("--install", "--home", one)).changed).toBe(true);
  const others = [await cron("--install", "--home", two), await cron("--install", "--home", one, "--file", `${one}/b`)];
  const rest = others.map((other) => `${other.line}\n`).join("");
  expect((await cron("--install", "--home", one)).changed).toBe(false);
  await cron("--install", "--home", one, "--every", "5m");
  expect(shell.crontab()).toBe(`${theirs}\n*/5${line.slice(1)}\n${rest}`);

  expect((await cron("--remove", "--home", one)).changed).toBe(true);
  expect((await cron("--remove", "--home", one)).changed).toBe(false);
  expect(shell.crontab()).toBe(`${theirs}\n${rest}`);
});

test("installs where there was no crontab, and removes even when the settings are broken", async () => {
  const shell = makeShell();
  const home = makeHome();
  await shell.jobq(["cron", "--install", "--home", home.dir]);
  expect(shell.crontab()).toMatch(/^\* \* \* \* \* .+\n$/);
  home.write("config.json", "{");
  await shell.jobq(["cron", "--remove", "--home", home.dir]);
  expect(shell.crontab()).toBe("");
});

test.each(["crontabs/tester: Permission denied", ""])("never overwrites a crontab it cannot read (%j)", async (why) => {
  const shell = makeShell();
  shell.setCrontab("0 3 * * * backup\n");
  shell.failToList(why);
  const result = await shell.jobq(["cron", "--install", "--home", temporaryFolder()]);
  expect(result).toMatchObject({ code: 74, stderr: expect.stringContaining(`cannot read the crontab: ${why}`) });
  expect(shell.crontab()).toBe("0 3 * * * backup\n");
});

test("schedules whole hours by the hour", async () => {
  expect((await makeShell().jobq(["cron", "--every", "120m"])).stdout).toMatch(/^0 \*\/2 \* \* \* /);
});

test.each([
  ["--every", "7m", "evenly"],
  ["--every", "5", "5 seconds"],
  ["--every", "2d", "evenly"],
  ["--home", "/two\nlines", "line break"],
  ["--home", "/long".repeat(60), "limit"],
])("refuses what cron cannot do: %s, case %#", async (flag, value, cause) => {
  const result = await makeShell().jobq(["cron", flag, value]);
  expect(result).toMatchObject({ code: 64, stdout: "", stderr: expect.stringContaining(cause) });
});
