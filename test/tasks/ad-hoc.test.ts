import { chmodSync, existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { makeHome, temporaryFolder } from "../support/home.js";

const ALLOWED = { allowCommands: true };

it("runs a command where it was added, on that shell's PATH, with no shell and no input", async () => {
  const home = makeHome({ config: ALLOWED });
  const cwd = temporaryFolder();
  home.write("tools/record", '#!/bin/sh\nprintf "%s|" "$@" "$(cat)" >seen\n', 0o700);
  const env = { PATH: `${home.path("tools")}:/usr/bin:/bin` };
  const id = (
    await home.start(["add", "--", "record", "$HOME *", "--json", "", "--"], { cwd, env }).ended
  ).stdout.trim();
  await home.add("--", "echo", "\u001b[2J");
  const line = "record '$HOME *' --json '' --";
  const listed = (await home.jobq("list")).stdout;
  expect(listed).toContain(line);
  expect(listed).toContain("echo '\\u001b[2J'");
  expect((await home.jobq("show", id)).stdout).toContain(line);
  expect((await home.jobq("run")).stdout).toContain("2 done");
  expect(readFileSync(join(cwd, "seen"), "utf8")).toBe("$HOME *|--json||--||");
  expect((await home.jobq("show", id)).stdout).toContain(line);
});

it("fails a command that cannot start or exits badly, once, and holds up no other", async () => {
  const home = makeHome({ config: ALLOWED });
  const cwd = temporaryFolder();
  await home.add("--", "no-such-program");
  await home.start(["add", "--", "true"], { cwd }).ended;
  await home.add("--", "false");
  await home.add("--", "true");
  rmSync(cwd, { recursive: true });
  expect((await home.jobq("run")).stdout).toContain("1 done, 0 to retry, 3 failed");
  expect((await home.list()).map((job) => job.lastError)).toEqual([
    expect.stringContaining("cannot start no-such-program: it is not on the PATH"),
    `cannot run in ${cwd}: there is no such folder`,
    "exited with code 1",
  ]);
});

it("takes only what follows -- as a command, and no task beside it", async () => {
  const home = makeHome({ config: ALLOWED });
  for (const args of [["true"], ["stray", "--", "true"], ["--task", "Backup", "--", "true"], ["--"]])
    expect((await home.jobq("add", ...args)).code).toBe(64);
  expect(await home.list()).toEqual([]);
});

it("runs no program by any route unless the running user allows it", async () => {
  const home = makeHome({ config: { tasks: { First: { command: ["true"] } } } });
  const marker = home.path("ran");
  expect(await home.jobq("add", "--", "touch", marker)).toMatchObject({
    code: 78,
    stderr: expect.stringContaining('"allowCommands": true'),
  });
  const data = { command: ["touch", marker], cwd: "/", allowCommands: true };
  const json = JSON.stringify(data);
  home.write("jobs.json", JSON.stringify([{ taskName: "Run Command", taskData: data }]));
  await home.add("--task", " run command@fire", "--data", json);
  await home.add("--raw", JSON.stringify({ job: "Run Command@touch", data }));
  await home.add("--batch", home.write("batch.json", JSON.stringify([{ taskName: "RUN COMMAND", taskData: data }])));
  await home.add("--task", "First", "--data", json, "--then", "Run Command");
  await home.jobq("edit", await home.add("--task", "First", "--data", json), "--task", "Run Command");
  await makeHome({ config: ALLOWED }).add("--file", home.path("jobs.json"), "--", "touch", marker);
  await home.jobq("run");
  expect((await home.list("--state", "failed")).map((job) => job.lastError)).toEqual(
    Array(7).fill(expect.stringContaining('"allowCommands": true')),
  );

  home.configure(ALLOWED);
  chmodSync(home.path("config.json"), 0o666);
  await home.jobq("retry", "--all");
  expect((await home.jobq("run")).code).toBe(78);
  expect(existsSync(marker)).toBe(false);
  chmodSync(home.path("config.json"), 0o600);
  expect((await home.jobq("run")).stdout).toContain("7 done");
  expect(existsSync(marker)).toBe(true);
});
