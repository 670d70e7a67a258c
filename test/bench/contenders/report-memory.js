// Preloaded with --require. At exit it leaves the process's peak memory, in bytes, in $HOME/peak-memory.
const { existsSync, readFileSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");

const STATUS = "/proc/self/status";

process.on("exit", () => {
  // On Linux, maxRSS also counts what the parent had in memory when it forked.
  const ownPeak = existsSync(STATUS) && /VmHWM:\s*(\d+)/.exec(readFileSync(STATUS, "utf8"))?.[1];
  const kilobytes = Number(ownPeak) || process.resourceUsage().maxRSS;
  writeFileSync(join(process.env.HOME, "peak-memory"), String(kilobytes * 1024));
});
