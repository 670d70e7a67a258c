import { existsSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { moduleTask } from "../../src/tasks/module/task.js";
import { until } from "../support/wait.js";
import { expectGone, isRunning, makeTask, pidsIn } from "./support.js";

function moduleOf(source: string, name = "job.mjs", variables = {}) {
  const made = makeTask((setup) => moduleTask(setup, `./${name}`), variables);
  made.home.write(name, source);
  return {
    ...made,
    call: (method: string, signal?: AbortSignal) => made.run({ taskName: `Report@${method}` }, signal),
  };
}

describe("calling a module", () => {
  it.each([
    ["job.mjs", "export default (data) => console.log(data.n)"],
    ["job.mjs", "await 0; export function fire(data) { console.log(data.n) }; export default () => {}"],
    ["job.mjs", "export default { fire(data) { this.say(data.n) }, say: console.log }"],
    ["job.js", "export const fire = (data) => console.log(data.n)"],
    ["job.js", "module.exports = (data) => console.log(data.n)"],
    ["job.cjs", "Object.assign(exports, { fire: (data) => console.log(data.n) })"],
    ["50% #1.cjs", "exports.__esModule = true; exports.default = (data) => console.log(data.n)"],
  ])("finds the function in %s: %s", async (name, source) => {
    expect(await moduleOf(source, name).run({ data: '{"n":7}' })).toEqual({ kind: "done", output: "7\n" });
  });

  it("passes the context, and a long integer as a BigInt", async () => {
    const { run } = moduleOf(`export const archive = ([n], { id, task, method, attempt, signal }) =>
      console.log(n, id, task, method, attempt, signal.aborted)`);
    const { output } = await run({ taskName: "Report@archive", attempts: 2, data: "[9007199254740993]" });
    expect(output).toBe("9007199254740993n job_1 Report archive 2 false\n");
  });

  it("runs it in the home, without the SMTP settings", async () => {
    const source = "export default () => console.log(process.cwd(), process.env.SMTP_PASS, process.env.REGION)";
    const { home, run } = moduleOf(source, "job.mjs", { SMTP_PASS: "secret", REGION: "eu" });
    expect((await run()).output).toBe(`${home.dir} undefined eu\n`);
  });

  it("fails a job whose method is not one of the module's own functions", async () => {
    const { call } = moduleOf("module.exports = function () {}; module.exports.limit = 3", "job.cjs");
    for (const method of ["constructor", "toString", "__proto__", "call", "prototype", "limit", "archive"]) {
      expect(await call(method)).toEqual({
        kind: "failed",
        reason: `the module exports no function named "${method}"; it has fire`,
      });
    }
  });

  it("lets it fail for good, ask for later, or throw with its stack kept", async () => {
    const { call } = moduleOf(`
      export const refuse = (_, job) => job.fail("card stolen");
      export const later = (_, job) => job.retryLater("10m", "bank closed");
      export const crash = () => { throw new Error("no route") };`);
    expect(await call("refuse")).toEqual({ kind: "failed", reason: "card stolen" });
    expect(await call("later")).toEqual({ kind: "retry", after: 600_000, reason: "bank closed" });
    expect(await call("crash")).toEqual({ kind: "retry", reason: "no route", output: expect.stringMatching(/mjs:4/) });
  });

  it("serves jobs in turn from one process, each with its own output, until it is closed", async () => {
    const { home, task, run } = moduleOf(`import { writeFileSync } from "node:fs";
      let count = 0;
      writeFileSync("pids", process.pid + "\\n");
      export default () => { console.log("x".repeat(300_000)); console.error("job", ++count) }`);
    for (const count of [1, 2, 3]) expect((await run()).output).toMatch(new RegExp(`^…x{4000,4096}\njob ${count}\n$`));
    const [pid] = await pidsIn(home, "pids");
    await task.close?.();
    expect(isRunning(pid)).toBe(false);
    expect((await run()).output).toMatch(/job 1\n$/);
  });
});

describe("a module that misbehaves", () => {
  const PRELUDE = `import { execSync } from "node:child_process";
    import { appendFileSync, existsSync, writeFileSync } from "node:fs";
    const started = () => appendFileSync("pids", process.pid + "\\n");
    const forever = () => new Promise(() => {});
    const once = (file, act) => { const timer = setInterval(() => existsSync(file) && (clearInterval(timer), act()), 5) };
    export const fine = () => {};`;

  it.each([
    ["process.exit(0)", "the module's process exited with code 0"],
    ["console.error('bye'); process.exit(3)", "the module's process exited with code 3: bye"],
    ["process.kill(process.pid, 'SIGKILL'); await forever()", "the module's process was killed by SIGKILL"],
    ["setTimeout(() => { throw new Error('stray') }); await forever()", "uncaught error: stray"],
    ["setImmediate(() => { throw new Error('stray') })", "uncaught error: stray"],
    ["Promise.reject(new Error('stray'))", "uncaught error: stray"],
  ])("fails only its own job with: %s", async (body, reason) => {
    const { call } = moduleOf(`${PRELUDE} export async function bad() { ${body} }`);
    const [bad, beside] = await Promise.all([call("bad"), call("fine")]);
    expect(bad).toMatchObject({ kind: "retry", reason });
    expect([beside, await call("fine")]).toEqual([{ kind: "done" }, { kind: "done" }]);
  });

  it.each(["throw new Error('late')", "Promise.reject(new Error('late'))", "process.exit(1)"])(
    "does not fail the next job when a finished one's timer does: %s",
    async (act) => {
      const { call } = moduleOf(`${PRELUDE}
        export const first = () => once("next", () => { writeFileSync("struck", ""); ${act} });
        export const next = () => new Promise((done) => { writeFileSync("next", ""); once("struck", done) });`);
      expect([await call("first"), await call("next")]).toEqual([{ kind: "done" }, { kind: "done" }]);
    },
  );

  it("gives the next job a fresh process after a throw between jobs", async () => {
    const { home, call } = moduleOf(`${PRELUDE} started();
      export const first = () => once("go", () => { writeFileSync("struck", ""); throw new Error("late") });`);
    await call("first");
    home.write("go", "");
    await until(() => existsSync(home.path("struck")));
    expect(await call("fine")).toEqual({ kind: "done" });
    expect(await pidsIn(home, "pids")).toHaveLength(2);
  });

  it.each([
    ["a busy loop", "started(); for (;;);", "timed out"],
    ["a blocking child", "execSync('echo $$ >pids; exec sleep 300')", "timed out"],
    [
      "a wait on its signal",
      "started(); await new Promise((done) => { signal.onabort = done }); console.log('saw', signal.reason.message)",
      "timed out: saw timed out",
    ],
  ])("is ended by a timeout during %s", async (_, body, reason) => {
    const { home, call } = moduleOf(`${PRELUDE} export async function slow(_, { signal }) { ${body} }`);
    const timeout = new AbortController();
    const outcome = call("slow", timeout.signal);
    const pids = await pidsIn(home, "pids");
    timeout.abort(new Error("timed out"));
    expect(await outcome).toMatchObject({ kind: "retry", reason });
    await expectGone(pids);
    expect(await call("fine")).toEqual({ kind: "done" });
  });
});

describe("a module that cannot be loaded", () => {
  it.each([
    ["export default (", "Unexpected end of input"],
    ["import 'not-installed'", "not-installed"],
    ["throw new Error('STRIPE_KEY is not set')", "STRIPE_KEY is not set"],
    ["export const limit = 3", "it exports no function"],
  ])("holds its jobs until it is mended: %s", async (source, cause) => {
    const { home, task, run } = moduleOf(source);
    const reason = expect.stringContaining(cause);
    expect(await run()).toMatchObject({ kind: "hold", cause: "settings", reason });
    await expect(task.diagnose?.()).rejects.toMatchObject({ code: "SETTINGS", message: reason });

    const path = home.write("job.mjs", "export function archive() {}; export default () => {}");
    expect(await task.diagnose?.()).toBe(`loads ${path}, which has archive, fire`);
    expect(await run()).toEqual({ kind: "done" });
  });

  it("is named by its full path if it is missing", async () => {
    const { home, run } = makeTask((setup) => moduleTask(setup, "gone.js"));
    expect(await run()).toMatchObject({
      kind: "hold",
      reason: `cannot load ${home.path("gone.js")}: it does not exist`,
    });
  });
});
