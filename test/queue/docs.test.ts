import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT, start } from "../support/command.js";
import { example } from "../support/examples.js";
import { makeHome } from "../support/home.js";

/** A project that depends on jobq and holds one of a page's examples. It is also the jobq home. */
function projectWith(page, name, edit = (code) => code) {
  const home = makeHome();
  mkdirSync(home.path("node_modules"));
  symlinkSync(ROOT, home.path("node_modules/jobq"));
  home.write(name, edit(example(page, name)));
  const node = (...args) => start(process.execPath, args, { cwd: home.dir, env: { JOBQ_HOME: home.dir } }).ended;
  return {
    home,
    node,
    compile: () => node(join(ROOT, "node_modules/typescript/bin/tsc"), "--strict", "--module", "nodenext", name),
  };
}

test("the mail example queues one job however often it runs, and exits without close", async () => {
  const { home, node } = projectWith("docs/library.md", "welcome.mjs");
  const first = await node("welcome.mjs");
  home.write("unclosed.mjs", home.read("welcome.mjs").replace("await queue.close();", ""));
  expect(await node("unclosed.mjs")).toEqual(first);
  expect(first).toMatchObject({ code: 0, stderr: "" });
  expect(await home.list()).toMatchObject([{ id: first.stdout.trim(), taskName: "Send Email" }]);
});

test("the handler example type-checks and runs", async () => {
  const { node, compile } = projectWith("docs/library-workers.md", "payments.mts");
  expect(await compile()).toMatchObject({ code: 0, stdout: "" });
  expect(await node("payments.mjs")).toMatchObject({
    stderr: "",
    stdout: "charged 9999 cents for order 130775545883395173\nfailed: there is nothing to charge\n1 done, 1 failed\n",
  });
});

test("a job whose data has the wrong type does not compile", async () => {
  const { compile } = projectWith("docs/library-workers.md", "payments.mts", (code) =>
    code.replace("cents: 9999", 'cents: "9999"'),
  );
  expect((await compile()).stdout).toContain("not assignable to type 'number'");
});

test("the listener example takes a port, and lets the process exit", async () => {
  const { node } = projectWith("docs/listen.md", "listen.mjs");
  expect(await node("listen.mjs")).toMatchObject({ code: 0, stdout: expect.stringMatching(/ 127.0.0.1:[1-9]\d+\n$/) });
});

test("the connections example runs through require", async () => {
  const { node } = projectWith("docs/library.md", "connections.cjs");
  expect(await node("connections.cjs")).toMatchObject({
    code: 0,
    stderr: "",
    stdout: "pending 2027-04\ndelayed 2027-03\n",
  });
});

test("the report example names a failed job and its error", async () => {
  const { home, node } = projectWith("docs/library-status.md", "report.mjs");
  const id = await home.add("--task", "Run Command");
  expect((await node("report.mjs")).stdout).toBe("All is well\n");
  await home.jobq("run");
  expect((await node("report.mjs")).stdout).toContain(`\n${id} ad hoc commands are off`);
});
