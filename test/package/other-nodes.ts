// Installs jobq under this Node, and then uses that install under other releases of Node, as after an upgrade.
// `.ci/run` runs this. It is no part of `npm test`, because it needs a package registry. Arguments replace the releases.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { ROOT, start } from "../support/command.js";
import { startRelay } from "../support/relay.js";
import { until } from "../support/wait.js";

/** Later releases than the lowest. With two of each major version, one always differs from the Node that runs this. */
const RECENT = ["20.20.2", "22.23.3", "24.21.0"];
/** It cannot require an ES module. */
const TOO_OLD = "22.11.0";

const { engines } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
const lowest: string[] = engines.node.match(/\d+\.\d+\.\d+/g);
const releases = (process.argv.length > 2 ? process.argv.slice(2) : [...lowest, ...RECENT]).filter(
  (release) => release !== process.versions.node,
);

const scratch = mkdtempSync(join(tmpdir(), "jobq-nodes-"));
const BIN = join(scratch, "node_modules/jobq/bin");
const nodeOf = (release: string) => join(scratch, `node_modules/node-${release}/bin/node`);

const FILES = {
  "config.json": JSON.stringify({
    tasks: { Note: { module: "./note.mjs" }, Count: { command: "jobq --version" } },
    schedules: { nightly: { cron: "0 0 29 2 *", timezone: "Europe/Berlin", task: "Count" } },
  }),
  "note.mjs": "export default ({ text }) => console.log(text);",
  "templates/welcome.md": "---\nsubject: Welcome, {{name}}\n---\n# Hello {{name}}\n",
  "people.csv": "email,name\nbob@example.com,Bob\n",
};

function install() {
  const npm = (cwd: string, ...args: string[]) =>
    execFileSync("npm", [...args, "--loglevel=error"], { cwd, stdio: ["ignore", "ignore", "inherit"] });
  npm(ROOT, "pack", "--pack-destination", scratch);
  const [tarball] = readdirSync(scratch);
  writeFileSync(join(scratch, "package.json"), "{}");
  const build = `node-${process.platform}-${process.arch}`;
  const nodes = [...releases, TOO_OLD].map((release) => `node-${release}@npm:${build}@${release}`);
  npm(scratch, "install", "--no-bin-links", "--prefer-offline", "--no-audit", `./${tarball}`, ...nodes);
}

/** A new home, and a way to start programs on it under `node`. Its PATH has no `crontab`, so the real one is not read. */
function homeUnder(node: string, variables = {}) {
  const home = mkdtempSync(join(scratch, "home-"));
  mkdirSync(join(home, "templates"));
  for (const [name, text] of Object.entries(FILES)) writeFileSync(join(home, name), text, { mode: 0o600 });
  const env = { JOBQ_HOME: home, HOME: home, PATH: dirname(node), ...variables };
  return (args: string[], input?: string) => start(node, args, { cwd: home, env, input });
}

async function doctorOn(node: string) {
  const { stdout } = await homeUnder(node)([join(BIN, "jobq.js"), "doctor", "--json"]).ended;
  return JSON.parse(stdout).checks.find(({ check }) => check === "node");
}

async function worksUnder(node: string) {
  const relay = await startRelay();
  const startNode = homeUnder(node, relay.env);
  // Cron mails whatever a command prints to stderr, so a warning from Node is a failure too.
  async function succeeds(args: string[], input?: string) {
    const { code, signal, stdout, stderr } = await startNode(args, input).ended;
    assert.deepEqual({ code, signal }, { code: 0, signal: null }, `${args.join(" ")}: ${stderr}`);
    assert.doesNotMatch(stderr, /\(node:\d+\)/);
    return stdout;
  }
  const jobq = (...args: string[]) => succeeds([join(BIN, "jobq.js"), ...args]);
  try {
    await jobq("add", "--to", "ada@example.com", "--subject", "Plain", "--message", "<p>Hi</p>");
    await jobq("add", "--csv", "people.csv", "--template", "welcome");
    await succeeds([join(BIN, "jobq-sendmail.js"), "-t", "-i"], "To: cy@example.com\nSubject: Raw\n\nHi\n");
    const program = `import { Job, JobQueue } from "jobq";
      const queue = new JobQueue();
      await queue.addJob(await queue.fillTemplate("welcome", { name: "Di" }, { email: "di@example.com" }));
      console.log(await queue.addJob(new Job("Note", { text: "noted" })));
      await queue.close();`;
    const id = (await succeeds(["--input-type=module", "--eval", program])).trim();
    await jobq("add", "--task", "Count");
    assert.match(await jobq("list"), /Total: 6 jobs/);
    await jobq("run");
    const subjects = relay.mails.map(({ parsed }) => parsed.subject).sort();
    assert.deepEqual(subjects, ["Plain", "Raw", "Welcome, Bob", "Welcome, Di"]);
    assert.equal(await jobq("logs", id), "noted\n");
    assert.match(await jobq("schedules"), /nightly/);
    assert.equal(await jobq("list", "--json").then((json) => JSON.parse(json).length), 0);
    await servesDashboard(startNode);
  } finally {
    await relay.stop();
  }
}

async function servesDashboard(startNode: ReturnType<typeof homeUnder>) {
  const { child, output, ended } = startNode([join(BIN, "jobq.js"), "web", "--port", "0"]);
  try {
    const findLink = () => /http:\/\/127\.0\.0\.1\S+/.exec(output.stdout)?.[0];
    await until(() => findLink() !== undefined);
    const signIn = await fetch(findLink(), { redirect: "manual" });
    const cookie = signIn.headers.getSetCookie().map((line) => line.split(";")[0]);
    const page = await fetch(new URL("/", findLink()), { headers: { cookie: cookie.join("; ") } });
    assert.equal(page.status, 200);
  } finally {
    child.kill();
    assert.doesNotMatch((await ended).stderr, /\(node:\d+\)/);
  }
}

async function main() {
  try {
    install();
    assert.equal((await doctorOn(process.execPath)).state, "ok");
    for (const release of releases) {
      await worksUnder(nodeOf(release));
      const { state, cure } = await doctorOn(nodeOf(release));
      assert.equal(state, "warning");
      assert.match(cure, /install jobq again/);
      console.log(`The package that Node ${process.versions.node} built works under Node ${release}.`);
    }
    assert.equal((await doctorOn(nodeOf(TOO_OLD))).state, "failed");
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

main();
