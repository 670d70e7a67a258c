// Preloaded with --require. At exit it leaves the process's peak memory and bytes written in $HOME/usage.json.
const { existsSync, readFileSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");

const figureIn = (path, pattern) =>
  existsSync(path) ? Number(pattern.exec(readFileSync(path, "utf8"))?.[1]) : undefined;

process.on("exit", () => {
  // On Linux, maxRSS also counts what the parent had in memory when it forked.
  const peakKilobytes = figureIn("/proc/self/status", /VmHWM:\s*(\d+)/) || process.resourceUsage().maxRSS;
  const usage = { peakBytes: peakKilobytes * 1024, bytesWritten: figureIn("/proc/self/io", /wchar: (\d+)/) };
  writeFileSync(join(process.env.HOME, "usage.json"), JSON.stringify(usage));
});
