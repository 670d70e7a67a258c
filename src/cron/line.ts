import { basename, isAbsolute, join } from "node:path";
import { type ChosenQueue, flagWords } from "../config/chosen-queue.js";
import { DAY, HOUR, MINUTE, parseDuration } from "../util/duration.js";
import { UsageError } from "../util/errors.js";
import { sha256 } from "../util/hash.js";
import { shellWord } from "../util/text.js";
import { type Launcher, stableLauncher } from "./launcher.js";

/** Vixie cron keeps no more of a command than this many bytes. */
const MAX_COMMAND_BYTES = 998;

const KEEP_WATCHING = ["--watch", "--unless-running"];

const MINUTES = [2, 3, 4, 5, 6, 10, 12, 15, 20, 30];
const HOURS = [2, 3, 4, 6, 8, 12];

/**
 * The cron expression for each interval. A step restarts each hour or day, so only a step that divides that period runs
 * evenly.
 */
const SCHEDULES = new Map<number, string>([
  [MINUTE, "* * * * *"],
  ...MINUTES.map((step): [number, string] => [step * MINUTE, `*/${step} * * * *`]),
  [HOUR, "0 * * * *"],
  ...HOURS.map((step): [number, string] => [step * HOUR, `0 */${step} * * *`]),
  [DAY, "0 0 * * *"],
]);

/** A crontab line that needs no PATH, and no home to exist. With `watch`, it keeps one watching run alive. */
export function cronLine(schedule: string, chosen: ChosenQueue, watch = false): string {
  const log = cronWord(logOf(chosen));
  // In a subshell, so that the umask keeps the log private without reaching the files that tasks write.
  const prepare = `(umask 077; /bin/mkdir -p ${cronWord(chosen.home)}; : >>${log})`;
  const { node, jobq } = stableLauncher();
  const run = [node, jobq, "run", ...(watch ? KEEP_WATCHING : []), ...flagWords(chosen)].map(cronWord).join(" ");
  const command = `${prepare}; ${run} >>${log} 2>&1 ${tagOf(chosen)}`;
  if (/\p{Cc}/u.test(command))
    throw new UsageError("a crontab cannot hold a path with a line break or other control character", "Rename it.");
  if (Buffer.byteLength(command) > MAX_COMMAND_BYTES) {
    throw new UsageError(
      `the command would be longer than cron's limit of ${MAX_COMMAND_BYTES} bytes`,
      "Give --home a shorter path, such as that of a symbolic link.",
    );
  }
  return `${schedule} ${command}`;
}

/** Whether `jobq cron` wrote this line for this queue. A line that the user has commented out does not count. */
export function isLineOf(chosen: ChosenQueue, line: string): boolean {
  return line.trimEnd().endsWith(tagOf(chosen)) && !line.trimStart().startsWith("#");
}

export function isWatchLine(line: string): boolean {
  return line.includes(` run ${KEEP_WATCHING.join(" ")} `);
}

/** The programs that a line starts and the log that it appends to, where it gives them as absolute paths. */
export function partsOf(line: string): { launcher?: Launcher; log?: string } {
  const words = (line.match(/>+|(?:'[^']*'|"[^"]*"|\\.|[^\s'"\\;()>])+/g) ?? []).map((word) =>
    word.replace(/'([^']*)'|"([^"]*)"|\\(.)/g, "$1$2$3"),
  );
  const run = words.indexOf("run");
  const [node = "", jobq = ""] = words.slice(Math.max(0, run - 2), Math.max(0, run));
  const log = words.find((_, index) => index > run && words[index - 1]?.startsWith(">")) ?? "";
  // The user may have changed the line to start jobq by its own name, or through a program such as flock.
  const namesNode = isAbsolute(node) && isAbsolute(jobq) && basename(node).startsWith("node");
  return { launcher: namesNode ? { node, jobq } : undefined, log: isAbsolute(log) ? log : undefined };
}

export function logOf({ home }: ChosenQueue): string {
  return join(home, "jobq.log");
}

/** A shell comment that identifies this queue's line, even after its Node, schedule or flags have changed. */
function tagOf(chosen: ChosenQueue): string {
  return `# jobq:${markOf(chosen)}`;
}

export function markOf(chosen: ChosenQueue): string {
  return sha256(flagWords(chosen).join("\0")).slice(0, 8);
}

/**
 * Most crons end the command at a bare %, and some turn two backslashes into one. So each % is escaped outside the
 * quotes, where a shell reads it alike whether or not cron took the backslash away, and a quote follows each backslash.
 */
function cronWord(word: string): string {
  return word.replace(/%|[^%\\]*\\|[^%\\]+/g, (piece) => (piece === "%" ? "\\%" : shellWord(piece)));
}

export function scheduleFor(every: string): string {
  const schedule = SCHEDULES.get(parseDuration(every, "--every"));
  if (schedule !== undefined) return schedule;
  throw new UsageError(
    `cron cannot run evenly every ${/\d$/.test(every) ? `${every} seconds` : every}`,
    `Choose 1m, ${MINUTES.join("m, ")}m, 1h, ${HOURS.join("h, ")}h or 1d. For less than a minute, use jobq run --watch.`,
  );
}

/** How often a crontab line runs. Undefined for a schedule that was written by hand. */
export function intervalOf(line: string): number | undefined {
  const fields = line.trim().split(/\s+/, 5).join(" ");
  return [...SCHEDULES].find(([, schedule]) => schedule === fields)?.[0];
}
