import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { systemCode, unlessThrows } from "../../util/errors.js";

/** Names one holder of a lock or a claim, in a form that fits a file name: `pid.start.namespace.boot.nonce@host`. */
export type Owner = string;

/** `unknown` is an owner on another host or in another container, or any live pid on a system without /proc. */
export type Liveness = "alive" | "dead" | "unknown";

interface Machine {
  host: string;
  boot: string;
  namespace: string;
}

const OWNER = /^(\d+)\.(\d*)\.(\d*)\.([0-9a-f]*)\.\w+@(.*)$/;

let machine: Machine | undefined;

export function newOwner(): Owner {
  const { host, boot, namespace } = here();
  const nonce = Math.random().toString(36).slice(2, 10);
  return `${process.pid}.${processStatus("self")?.started ?? ""}.${namespace}.${boot}.${nonce}@${host}`;
}

/** Uses no clock, so a clock that jumps can neither rob a live owner nor shelter a dead one. */
export function liveness(owner: Owner): Liveness {
  const [, pid, started, namespace, boot, host] = OWNER.exec(owner) ?? [];
  const mine = here();
  if (pid === undefined) return "unknown";
  if (!isOnThisKernel(owner)) return host === mine.host && boot !== "" && mine.boot !== "" ? "dead" : "unknown";
  if (namespace !== mine.namespace) return "unknown";
  if (!pidExists(Number(pid))) return "dead";
  const status = processStatus(pid);
  if (status === undefined || started === "") return "unknown";
  return status.started === started && !status.exited ? "alive" : "dead";
}

export function isOnThisKernel(owner: Owner): boolean {
  const [, , , , boot, host] = OWNER.exec(owner) ?? [];
  return boot === here().boot && (boot !== "" || host === here().host);
}

export function describeOwner(owner: Owner): string {
  const [, pid, , , , host] = OWNER.exec(owner) ?? [];
  return pid === undefined ? owner : `process ${pid} on ${host}`;
}

function here(): Machine {
  machine ??= {
    host: hostname().replace(/[^\w.-]/g, "_"),
    boot: unlessThrows(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8").slice(0, 8)) ?? "",
    namespace: unlessThrows(() => readlinkSync("/proc/self/ns/pid").replace(/\D/g, "")) ?? "",
  };
  return machine;
}

export function pidExists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return systemCode(error) !== "ESRCH";
  }
}

function processStatus(pid: string): { started: string | undefined; exited: boolean } | undefined {
  return unlessThrows(() => {
    const line = readFileSync(`/proc/${pid}/stat`, "utf8");
    // The program's name comes second, in brackets, and may hold spaces and brackets of its own.
    const fields = line.slice(line.lastIndexOf(")") + 2).split(" ");
    return { started: fields[19], exited: fields[0] === "Z" || fields[0] === "X" };
  });
}
