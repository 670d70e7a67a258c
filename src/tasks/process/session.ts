// A task's program leads a Unix session, which holds all that it starts. That can be several process groups, since
// `timeout` and `set -m` make their own, and the processes of several users, as under `sudo`.
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as pause } from "node:timers/promises";
import { monotonic } from "../../util/duration.js";
import { systemCode, unlessThrows } from "../../util/errors.js";
import { printable } from "../../util/text.js";

const POLL_MS = 25;
/** The start of /proc/PID/stat: the id, name, state, parent, group and session. */
const STAT = /^\d+ \((.*)\) (\S) \d+ (\d+) (\d+) /s;

interface Member {
  readonly group: number;
  readonly description: string;
}

export function signalSession(session: number, signal: NodeJS.Signals): void {
  // A group may be gone already, or be another user's.
  for (const group of new Set(membersOf(session).map(({ group }) => group)))
    unlessThrows(() => process.kill(-group, signal));
}

/** Waits up to `limit` milliseconds for the session's processes to end. Describes those that have not. */
export async function survivorsOf(session: number, limit: number): Promise<string[]> {
  for (const deadline = monotonic() + limit; ; await pause(POLL_MS)) {
    const members = membersOf(session);
    if (members.length === 0 || monotonic() >= deadline) return members.map(({ description }) => description);
  }
}

/** The processes that are still running. Where /proc is missing or hides them, only the leader's group can be found. */
function membersOf(session: number): Member[] {
  const pids = unlessThrows(() => readdirSync("/proc").filter((name) => /^\d+$/.test(name))) ?? [];
  const found = pids.flatMap((pid) => {
    const stat = unlessThrows(() => readFileSync(`/proc/${pid}/stat`, "utf8")) ?? "";
    const [, name = "", state, group, inSession] = STAT.exec(stat) ?? [];
    const description = `process ${pid} (${printable(name)})`;
    return Number(inSession) === session ? { group: Number(group), description, hasEnded: state === "Z" } : [];
  });
  if (found.length > 0) return found.filter(({ hasEnded }) => !hasEnded);
  return groupExists(session) ? [{ group: session, description: `process group ${session}` }] : [];
}

function groupExists(group: number): boolean {
  try {
    return process.kill(-group, 0);
  } catch (error) {
    return systemCode(error) === "EPERM";
  }
}
