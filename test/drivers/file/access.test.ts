import { chmodSync, chownSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { makeHome, relayForTest } from "../../support/home.js";
import { linesOf, SHELL_TASKS } from "../../support/jobs.js";
import { canSwitchUser, commandOfUser } from "../../support/other-user.js";
import { lacks } from "../../support/programs.js";

const MAIL = ["add", "--task", "Send Email", "--to", "ada@example.com", "--subject", "Hi", "--text", "Hello"];
const [USER, OTHER, GROUP] = [4001, 4002, 4100];

const everything = (folder) => readdirSync(folder, { recursive: true }).map((name) => statSync(join(folder, name)));

test("a new home and all that is in it are private", async () => {
  const relay = await relayForTest();
  const outer = makeHome();
  const home = outer.path("new/home");
  await outer.jobq(...MAIL, "--home", home);
  await outer.start(["run", "--home", home], { env: relay.env }).ended;
  expect(relay.mails).toHaveLength(1);
  expect(new Set(everything(outer.dir).map(({ mode }) => (mode & 0o777).toString(8)))).toEqual(new Set(["700", "600"]));
});

describe.skipIf(lacks("root, to act as other users", canSwitchUser))("with other users", () => {
  function usersHome(settings) {
    const home = makeHome(settings);
    for (const name of ["", ...readdirSync(home.dir)]) chownSync(home.path(name), USER, USER);
    const command = commandOfUser(USER);
    return { home, asUser: (...args) => command("--home", home.dir, ...args) };
  }

  test.each(["the user", "root"])("root running a queue that %s began leaves it usable by its user", async (first) => {
    const relay = await relayForTest();
    const { home, asUser } = usersHome({ env: relay.env });
    await (first === "root" ? home.jobq(...MAIL) : asUser(...MAIL));
    expect((await home.jobq("run")).code).toBe(0);
    expect(relay.mails).toHaveLength(1);
    expect(everything(home.dir).filter(({ uid, gid }) => uid !== USER || gid !== USER)).toEqual([]);
    expect((await asUser(...MAIL)).code).toBe(0);
  });

  test("root holds, and does not run, the commands of another user's config.json", async () => {
    const { home, asUser } = usersHome({ config: { tasks: SHELL_TASKS } });
    await asUser("add", "--task", "Quick");
    expect(await home.jobq("run")).toMatchObject({
      code: 78,
      stderr: expect.stringContaining("belongs to another user"),
    });
    expect(linesOf(home.path("ran"))).toEqual([]);
    expect((await asUser("run")).code).toBe(0);
    expect(linesOf(home.path("ran"))).toHaveLength(1);
  });

  test("two users of one group share a file, and every side file takes its group and mode", async () => {
    const shared = makeHome();
    const file = shared.write("jobs.json", "");
    for (const [path, mode] of [
      [shared.dir, 0o770],
      [file, 0o660],
    ]) {
      chownSync(path, USER, GROUP);
      chmodSync(path, mode);
    }
    const [app, cron] = [commandOfUser(USER, GROUP), commandOfUser(OTHER, GROUP)];
    for (const [adder, runner] of [
      [app, cron],
      [cron, app],
    ]) {
      expect((await adder("--file", file, "add", "--task", "Run Command")).code).toBe(0);
      expect((await runner("--file", file, "run")).code).toBe(1);
    }
    expect(new Set(everything(shared.dir).map(({ mode, gid }) => `${(mode & 0o777).toString(8)} ${gid}`))).toEqual(
      new Set([`660 ${GROUP}`, `770 ${GROUP}`]),
    );
  });

  test.each([
    ["folder", "", 0o500],
    ["file", "jobs.json", 0o400],
  ])("a read-only %s refuses add with 74, and can still be listed", async (_, name, mode) => {
    const { home, asUser } = usersHome();
    const { stdout: id } = await asUser(...MAIL);
    chmodSync(home.path(name), mode);
    expect(await asUser(...MAIL)).toMatchObject({
      code: 74,
      stdout: "",
      stderr: expect.stringContaining("permission denied"),
    });
    expect(JSON.parse((await asUser("list", "--json")).stdout)).toMatchObject([{ id: id.trim() }]);
  });
});
