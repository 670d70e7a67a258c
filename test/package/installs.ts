// Installs jobq outside the checkout, each way that users can, and uses each install. `.ci/run` runs this.
// It is no part of `npm test`, because installing needs a package registry.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { ROOT, start } from "../support/command.js";
import { startRelay } from "../support/relay.js";

const scratch = mkdtempSync(join(tmpdir(), "jobq-install-"));
const npm = (cwd: string, ...args: string[]) =>
  execFileSync("npm", [...args, "--loglevel=error"], { cwd, stdio: ["ignore", "ignore", "inherit"] });

async function sendsMail(command: string) {
  const relay = await startRelay();
  const env = { HOME: mkdtempSync(join(scratch, "user-")), ...relay.env };
  try {
    for (const args of [
      ["add", "--task", "Send Email", "--to", "ada@example.com", "--subject", "Installed", "--message", "<p>Hi</p>"],
      ["run"],
    ]) {
      const { code, stderr } = await start(command, args, { env }).ended;
      assert.equal(code, 0, stderr);
    }
    assert.deepEqual(
      relay.mails.map(({ parsed }) => parsed.subject),
      ["Installed"],
    );
  } finally {
    await relay.stop();
  }
}

async function fromTarball() {
  npm(ROOT, "pack", "--pack-destination", scratch);
  const tarball = readdirSync(scratch).find((name) => name.endsWith(".tgz"));
  const project = join(scratch, "project");
  mkdirSync(project);
  writeFileSync(join(project, "package.json"), "{}");
  npm(project, "install", join(scratch, tarball));
  assert.ok(!existsSync(join(project, "node_modules/pg")), "a server's client is installed by default");
  await sendsMail(join(project, "node_modules/.bin/jobq"));

  // The project has no @types/node, so this also shows that jobq's types stand alone.
  const program =
    'import { Job, JobQueue, QueueManager } from "jobq";\nconsole.log(new Job("A").getTaskName(), JobQueue.name, QueueManager.name);';
  for (const name of ["imports.mts", "requires.cts"]) writeFileSync(join(project, name), program);
  const compile = [
    join(ROOT, "node_modules/typescript/bin/tsc"),
    "--strict",
    "--module",
    "nodenext",
    "imports.mts",
    "requires.cts",
  ];
  execFileSync(process.execPath, compile, { cwd: project, stdio: "inherit" });
  for (const name of ["imports.mjs", "requires.cjs"]) {
    assert.equal(
      execFileSync(process.execPath, [name], { cwd: project, encoding: "utf8" }),
      "A JobQueue QueueManager\n",
    );
  }
}

async function fromGit() {
  const prefix = join(scratch, "global");
  npm(
    scratch,
    "install",
    "--global",
    "--install-links",
    "--prefix",
    prefix,
    `git+${pathToFileURL(ROOT).href.replace(/\/$/, "")}`,
  );
  await sendsMail(join(prefix, "bin/jobq"));
}

/** The README's own line, in a fresh clone that is then deleted. Run twice, it is also the upgrade. */
async function fromReadme() {
  const line = /^npm .*--global.*$/m.exec(readFileSync(join(ROOT, "README.md"), "utf8"))?.[0];
  assert.ok(line, "the README has no install line");
  const [clone, prefix] = [join(scratch, "clone"), join(scratch, "readme")];
  execFileSync("git", ["clone", "--quiet", ROOT, clone]);
  const env = { ...process.env, npm_config_prefix: prefix, npm_config_loglevel: "error" };
  const install = () => execFileSync("sh", ["-c", line], { cwd: clone, env, stdio: ["ignore", "ignore", "inherit"] });
  install();
  const manifest = JSON.parse(readFileSync(join(clone, "package.json"), "utf8"));
  writeFileSync(join(clone, "CHANGELOG.md"), `A later commit of ${manifest.version}`);
  install();
  rmSync(clone, { recursive: true });
  const installed = join(prefix, "lib/node_modules/jobq");
  assert.match(
    readFileSync(join(installed, "CHANGELOG.md"), "utf8"),
    /^A later commit/,
    "the upgrade kept the old copy",
  );
  await sendsMail(join(prefix, "bin/jobq"));
  execFileSync(join(installed, "dist/commands/jobq"), ["--version"]);
  npm(scratch, "uninstall", "--global", "--prefix", prefix, "jobq");
  assert.ok(!existsSync(installed), "the uninstall left jobq in place");
}

async function main() {
  try {
    await fromTarball();
    console.log("The packed tarball installs, sends a mail, and loads through import and require.");
    await fromReadme();
    console.log("The README's install outlives its clone, upgrades and uninstalls.");
    await fromGit();
    console.log("The git URL installs globally and sends a mail.");
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

main();
