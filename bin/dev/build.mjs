import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { buildDashboard } from "./build-dashboard.mjs";

process.chdir(fileURLToPath(new URL("../..", import.meta.url)));
const manifest = JSON.parse(readFileSync("package.json", "utf8"));
const packages = Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies });

// Scripts call `jobq add` in loops. So the small packages that commands share are bundled, where they cost no search
// of node_modules, and the rest are loaded when they are used.
const BUNDLED_IN_COMMAND = ["commander", "chalk", "valibot", "lossless-json", "string-width"];

const COMMON = {
  bundle: true,
  platform: "node",
  target: "node20.19",
  format: "cjs",
  outdir: "dist",
  define: { "import.meta.filename": "__filename" },
  logLevel: "warning",
};

rmSync("dist", { recursive: true, force: true });
await Promise.all([buildLibrary(), buildCommand(), buildDashboard({ ...COMMON, external: packages })]);
escapeToAscii("dist/cli.js");
saveBytecode();
writeCommandForTasks();
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "--emitDeclarationOnly", "--noCheck"], {
  stdio: "inherit",
});

function buildLibrary() {
  const entryPoints = {
    index: "src/index.ts",
    contract: "src/contract/index.ts",
    "module-host": "src/tasks/module/hosted/main.ts",
    "import-file": "src/util/import-file.ts",
  };
  return build({ ...COMMON, entryPoints, external: packages });
}

/** One function expression, which bin/jobq.js compiles and calls. */
function buildCommand() {
  // commander loads child_process, and with it Node's whole network stack, for a kind of subcommand that jobq lacks.
  const withoutChildProcess = {
    name: "commander-without-child-process",
    setup(bundler) {
      bundler.onResolve({ filter: /^node:child_process$/ }, ({ importer }) =>
        importer.includes("/node_modules/commander/") ? { path: "unused", namespace: "empty" } : undefined,
      );
      bundler.onLoad({ filter: /^/, namespace: "empty" }, () => ({ contents: "" }));
    },
  };
  return build({
    ...COMMON,
    entryPoints: { cli: "src/cli/main.ts" },
    external: packages.filter((name) => !BUNDLED_IN_COMMAND.includes(name)),
    plugins: [withoutChildProcess],
    supported: { "dynamic-import": false },
    minifyWhitespace: true,
    lineLimit: 200,
    banner: { js: '(function (require, __filename) {"use strict";' },
    footer: { js: "})" },
  });
}

/** bin/jobq.js reads the command as Latin-1, which needs no decoding. esbuild leaves other letters in regular expressions. */
function escapeToAscii(path) {
  const escaped = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  writeFileSync(path, readFileSync(path, "utf8").replace(/[\u0080-\uffff]/g, escaped));
}

/** Tasks have this folder on their PATH, since cron's PATH may lead neither to jobq nor to a Node that can run it. */
function writeCommandForTasks() {
  mkdirSync("dist/commands");
  const script = `#!/bin/sh\nexec "\${JOBQ_NODE:-node}" "\${0%/*}/../../bin/jobq.js" "$@"\n`;
  writeFileSync("dist/commands/jobq", script, { mode: 0o755 });
}

/** V8 compiles a function when it is first called, so the usual commands are run once, each adding to the bytecode. */
function saveBytecode() {
  const home = mkdtempSync(join(tmpdir(), "jobq-build-"));
  const runAndSave = `const script = require("./bin/jobq.js");
    process.on("exit", () => require("node:fs").writeFileSync("dist/cli.bytecode", script.createCachedData()));`;
  const mail = ["--task", "Send Email", "--to", "a@example.com", "--subject", "-", "--message", "-", "--delay", "1d"];
  try {
    writeFileSync(join(home, ".env"), "SMTP_PORT=587\n");
    const config = {
      tasks: { Task: { command: ["true"], rateLimit: "1/1m", timeout: "1m" } },
      schedules: { seldom: { cron: "0 0 29 2 *", task: "Task", data: {}, then: ["Task"] } },
      notify: { to: "a@example.com" },
    };
    writeFileSync(join(home, "config.json"), JSON.stringify(config));
    // The later adds meet a queue that has jobs, and a file that was replaced.
    for (const args of [["add", ...mail], ["add", ...mail], ["add", ...mail], ["run"], ["sendmail", "-t", "-i"]]) {
      execFileSync(process.execPath, ["--eval", runAndSave, ...args], {
        env: { JOBQ_HOME: home },
        input: args[0] === "sendmail" ? "To: A <a@example.com>\nSubject: -\n\n-\n" : undefined,
      });
    }
  } finally {
    rmSync(home, { recursive: true });
  }
}
