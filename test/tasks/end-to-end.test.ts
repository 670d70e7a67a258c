import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { describe, expect, it, onTestFinished } from "vitest";
import { BIN, start } from "../support/command.js";
import { fixture, makeHome } from "../support/home.js";
import { expectGone, pidsIn } from "./support.js";

/** The same script as a command, and as something a module starts and blocks on. */
const KINDS = [
  ["command", { command: ["./work.sh"] }],
  ["module", { module: "./work.cjs" }],
] as const;

async function homeWithJob(task: object, script: string) {
  const home = makeHome({ config: { tasks: { Work: { ...task, backoff: 0 } } } });
  home.write("work.sh", `#!/bin/sh\n${script}\n`, 0o700);
  home.write("work.cjs", 'module.exports = () => { require("node:child_process").execFileSync("./work.sh") }');
  await home.add("--task", "Work");
  return home;
}

describe.each(KINDS)("a %s under the worker", (_, task) => {
  it("does not run beside its own retry after the worker is killed", async () => {
    const home = await homeWithJob(
      task,
      `if [ -e pids ]; then ps -o stat= -p "$(paste -sd, pids)" | grep -v Z >survivors; exit 0; fi
       trap '' HUP TERM
       echo $$ >>pids
       sh -c 'sleep 300 & echo $! >>pids; wait'`,
    );
    const worker = home.start(["run"]);
    await pidsIn(home, "pids", 2);
    worker.child.kill("SIGKILL");
    await worker.ended;
    expect((await home.jobq("run")).code).toBe(0);
    expect(home.read("survivors")).toBe("");
  });

  it("is finished, not interrupted, by a terminal's Ctrl-C", async () => {
    const home = await homeWithJob(task, "echo $$ >pids; until [ -e go ]; do sleep 0.02; done; touch finished");
    const worker = spawn(process.execPath, [BIN, "run", "--home", home.dir], { detached: true, stdio: "ignore" });
    onTestFinished(() => void worker.kill("SIGKILL"));
    await pidsIn(home, "pids");
    process.kill(-(worker.pid as number), "SIGINT");
    home.write("go", "");
    await once(worker, "exit");
    expect(existsSync(home.path("finished"))).toBe(true);
    expect(await home.list()).toEqual([]);
  });

  it("is ended by its timeout", async () => {
    const home = await homeWithJob({ ...task, timeout: "3s", attempts: 1 }, "echo $$ >pids; exec sleep 300");
    expect((await home.jobq("run")).code).toBe(1);
    expect(await home.list()).toMatchObject([{ state: "failed", lastError: expect.stringContaining("timed out") }]);
    await expectGone(await pidsIn(home, "pids"));
  });

  it("works with an empty environment, and is not given the SMTP password", async () => {
    const home = await homeWithJob(task, "env >seen");
    home.setEnv({ SMTP_PASS: "secret", REGION: "eu" });
    const { code } = await start("env", ["-i", process.execPath, BIN, "run", "--home", home.dir]).ended;
    expect(code).toBe(0);
    expect(home.read("seen")).toContain("REGION=eu");
    expect(home.read("seen")).not.toContain("secret");
  });
});

it("ends a command that kills its worker in its first instant", async () => {
  const home = await homeWithJob(KINDS[0][1], "echo $$ >pids; kill -KILL $PPID; sleep 300");
  expect((await home.jobq("run")).signal).toBe("SIGKILL");
  await expectGone(await pidsIn(home, "pids"));
});

it("keeps the job, with no attempt used, while its command cannot start", async () => {
  const home = await homeWithJob({ command: ["./gone.sh"] }, "");
  expect(await home.jobq("run")).toMatchObject({ code: 78, stderr: expect.stringContaining("gone.sh does not exist") });
  expect(await home.list()).toMatchObject([{ attempts: 0 }]);
  home.write("gone.sh", "#!/bin/sh\n", 0o700);
  expect((await home.jobq("run")).code).toBe(0);
  expect(await home.list()).toEqual([]);
});

it("lets nothing that a module prints or throws begin a line of the run's log", async () => {
  const home = await homeWithJob({ module: "./loud.cjs", attempts: 1 }, "");
  home.write("loud.cjs", String.raw`module.exports = () => { console.log("FORGED"); throw new Error("x\nFORGED") }`);
  const { code, stdout, stderr } = await home.jobq("run");
  expect(code).toBe(1);
  expect(`${stdout}\n${stderr}`).not.toMatch(/^\s*FORGED/m);
});

it("calls the method that each raw payload names", async () => {
  const home = makeHome({ config: { tasks: { "Acme\\Jobs\\FooJob": { module: "./foo.mjs" } } } });
  home.write(
    "foo.mjs",
    String.raw`import { appendFileSync } from "node:fs";
     const log = (name) => (data) => appendFileSync("calls", name + " " + JSON.stringify(data) + "\n");
     export const fire = log("fire"), archive = log("archive");`,
  );
  await home.add("--batch", fixture("raw-payloads.jsonl"));
  await home.jobq("run");
  expect(home.read("calls")).toBe(
    'fire {"fooBar":"abc-123","baz":false,"bazBar":1}\narchive [1,2,3]\nfire "just a string"\n',
  );
});
