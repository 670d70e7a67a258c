// The steps in docs/backup.md and docs/sharing.md, run as they are written.
import { chmodSync, chownSync, cpSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { ROOT } from "../../support/command.js";
import { example } from "../../support/examples.js";
import { makeHome, modeOf, temporaryFolder } from "../../support/home.js";
import { canSwitchUser } from "../../support/other-user.js";
import { lacks } from "../../support/programs.js";
import { makeShell } from "../../support/shell.js";

test("an export is private, and restores the same jobs once", async () => {
  const [home, fresh] = [makeHome(), makeHome()];
  await home.add("--task", "Run Command");
  await home.jobq("run");
  await home.addMail("ada@example.com", "--delay", "1h", "--key", "k");
  const run = (name, { dir }) =>
    makeShell().run("sh", ["-c", example("docs/backup.md", name)], { cwd: home.dir, env: { JOBQ_HOME: dir } });
  await run("export.sh", home);
  await run("import.sh", fresh);
  expect((await run("import.sh", fresh)).code).toBe(0);
  expect(await fresh.list()).toEqual(await home.list());
  expect(modeOf(home.path("jobs-export.json"))).toBe(0o600);
});

test("a backup is made, and put to work", async () => {
  const [home, HOME] = [makeHome(), temporaryFolder()];
  await home.addMail("ada@example.com");
  for (const name of ["backup.sh", "restore.sh"]) {
    const env = { HOME, JOBQ_HOME: home.dir };
    expect(await makeShell().run("sh", ["-c", example("docs/backup.md", name)], { env })).toMatchObject({ code: 0 });
  }
  expect(await home.list("--home", join(HOME, "jobq-backup"))).toEqual(await home.list());
});

describe.skipIf(lacks("root, to act as other users", canSwitchUser))("two users", () => {
  function makeUsers() {
    const root = temporaryFolder();
    chmodSync(root, 0o755);
    // The checkout may be somewhere that other users cannot reach.
    for (const name of ["bin/jobq.js", "dist/cli.js", "package.json"]) cpSync(join(ROOT, name), join(root, name));
    const shell = makeShell();
    const folder = join(root, "queue");
    const env = { JOBQ_HOME: join(root, "no-home"), JOBQ_FILE: join(folder, "jobs.json") };
    const user =
      (uid: number) =>
      (...args: string[]) =>
        shell.run(process.execPath, [join(root, "bin/jobq.js"), ...args], { uid, gid: 3000, env });
    const asRoot = (name: string) =>
      shell.run("sh", [
        "-ec",
        example("docs/sharing.md", name).replaceAll("/var/lib/jobq", folder).replaceAll(" jobq ", " 3000 "),
      ]);
    return { web: user(2001), app: user(2002), folder, asRoot };
  }

  async function expectShared({ web, app }) {
    for (const [adds, runs] of [
      [web, app],
      [app, web],
    ]) {
      const id = (await adds("add", "--task", "Run Command")).stdout.trim();
      expect(await runs("run")).toMatchObject({ stdout: expect.stringContaining(id), stderr: "" });
      expect((await adds("history")).stdout).toMatch(new RegExp(`failed .*${id}`));
    }
  }

  test("share a new queue", async () => {
    const users = makeUsers();
    await users.asRoot("share.sh");
    await expectShared(users);
  });

  test("share a queue that was private", async () => {
    const users = makeUsers();
    mkdirSync(users.folder);
    chownSync(users.folder, 2002, 3000);
    await users.app("add", "--task", "Run Command");
    await users.app("run");
    expect((await users.web("add", "--task", "Run Command")).code).toBe(74);
    await users.asRoot("share-existing.sh");
    await expectShared(users);
  });
});
