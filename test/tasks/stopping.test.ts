// What a kill or a timeout stops, and what it says of the rest.
import { existsSync } from "node:fs";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Job, JobQueue } from "../../src/index.js";
import { unlessThrows } from "../../src/util/errors.js";
import { BIN, start } from "../support/command.js";
import { makeHome } from "../support/home.js";
import { fakeClock } from "../support/mailer.js";
import { canSwitchUser } from "../support/other-user.js";
import { lacks } from "../support/programs.js";
import { until } from "../support/wait.js";
import { expectGone, isRunning, pidsIn } from "./support.js";

const DAY = 86_400_000;

const UNDER_TIMEOUT = "timeout 300 sh child >/dev/null 2>&1; :";

test.for([{ command: ["sh", "-c", UNDER_TIMEOUT] }, { module: "task.cjs" }])(
  "a child under timeout(1) gets SIGTERM first, and the time to clean up: %j",
  async (A) => {
    const home = makeHome({ config: { tasks: { A } } });
    home.write("task.cjs", `module.exports = () => require("child_process").execSync("${UNDER_TIMEOUT}")`);
    home.write("child", "trap 'trap \"\" TERM; sleep 0.4; touch cleaned; exit' TERM; echo $$ >pids; sleep 300 & wait");
    const id = await home.add("--task", "A");
    home.start(["run"]);
    const pids = await pidsIn(home, "pids");
    expect(await home.jobq("kill", id)).toMatchObject({ code: 0, stdout: `Killed ${id}\n` });
    expect(existsSync(home.path("cleaned"))).toBe(true);
    await expectGone(pids);
  },
);

// Root without CAP_KILL can start a process of another user and cannot signal it, just as a user with sudo.
describe.skipIf(!canSwitchUser || lacks("setpriv"))("a child that runs as another user", () => {
  const SCRIPT = "setpriv --reuid 4001 sleep 60 & echo $! >>pids; wait";

  test.for([
    ["a kill", { command: ["sh", "-c", SCRIPT] }],
    ["a command's timeout", { command: ["sh", "-c", SCRIPT], timeout: "1s" }],
    ["a module's timeout", { module: "task.cjs", timeout: "2s" }],
  ] as const)("is named after %s, and no retry starts beside it", async ([, task]) => {
    const home = makeHome({ config: { tasks: { A: { ...task, backoff: [0] } } } });
    home.write("task.cjs", `module.exports = () => require("child_process").execSync(${JSON.stringify(SCRIPT)})`);
    const id = await home.add("--task", "A");
    const run = start("setpriv", ["--bounding-set=-kill", process.execPath, BIN, "run", "--home", home.dir]);
    const [pid] = await pidsIn(home, "pids");
    onTestFinished(() => void unlessThrows(() => process.kill(pid, "SIGKILL")));
    const named = expect.stringContaining(`could not stop process ${pid} (sleep)`);
    if (!("timeout" in task)) expect(await home.jobq("kill", id)).toMatchObject({ code: 1, stdout: "", stderr: named });
    expect((await run.ended).code).toBe(1);
    expect(await home.list()).toMatchObject([{ state: "failed", attempts: 1, lastError: named }]);
    expect(isRunning(pid)).toBe(true);
  });
});

test("a timeout of 52 weeks comes after 52 weeks", async () => {
  let signal: AbortSignal;
  const A = (_, context) => {
    signal = context.signal;
    return new Promise(() => {});
  };
  const home = makeHome({ config: { connections: { now: { driver: "sync" } } } });
  const queue = new JobQueue({ home: home.dir, connection: "now", tasks: { A } });
  fakeClock(["setTimeout", "clearTimeout", "Date"]);
  const uptime = vi.spyOn(process, "uptime").mockImplementation(() => Date.now() / 1000);
  onTestFinished(() => uptime.mockRestore());
  const ended = queue.addJob(new Job("A"), { timeout: "52w" }).catch(({ message }) => message);
  await until(() => signal && vi.getTimerCount() > 0);
  vi.advanceTimersByTime(363 * DAY);
  expect(signal.aborted).toBe(false);
  vi.advanceTimersByTime(DAY + 1000);
  expect(await ended).toContain("timed out");
});
