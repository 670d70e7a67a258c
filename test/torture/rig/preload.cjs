// Loaded with `node --require`, so that the product needs no hooks. It stands between jobq and `node:fs`, where each
// call that changes a file in the home is a numbered step. TORTURE holds a `Plan`; see site.ts.
const fs = require("node:fs");
const { Socket } = require("node:net");
const { basename, dirname, join } = require("node:path");

const { home, fault, trace, clock, mutant, listSteps, copies, syncTime } = JSON.parse(process.env.TORTURE);
const real = { ...fs };
const traceFile = trace && real.openSync(trace, "a");
const paths = new Map();
const steps = [];
/** A worker waits for room, so a full disk has to end. No other command asks this often. */
const MAX_REFUSALS = 12;
let refusals = 0;

const tell = (line) => real.writeSync(2, `torture: ${line}\n`);
const inode = (file) => (typeof file === "number" ? real.fstatSync(file) : real.statSync(file)).ino;
const place = (path) => ({ folder: inode(dirname(path)), name: basename(path) });
const isLock = (path) => path.slice(home.length).includes(".lock");
const isReserve = (path) => path.endsWith(".reserve");

/** The same in every run, although the names of locks, of staging folders, baselines and replaced files are not. */
function labelOf(path) {
  if (isLock(path)) return "lock";
  if (path.includes(".attachments/staging.")) return "staged attachment";
  if (path.includes(".attachments/")) return "attachment";
  if (path.includes(".baseline/")) return "baseline";
  if (path.includes(".removed/")) return "removed jobs";
  return dirname(path).endsWith(".replaced") ? "replaced file" : basename(path);
}

/** Runs `call` as the next step, unless the fault says otherwise. `half` does the first half of a write. */
function step(kind, path, call, half) {
  if (!path?.startsWith(home)) return call();
  const number = steps.push(`${kind} ${labelOf(path)}`);
  if (number === fault?.step) {
    tell(`struck at ${steps.at(-1)}`);
    if (fault.kind === "error") throw systemError("EIO", kind);
    if (fault.kind === "pause") waitFor(join(home, "resume"));
    else if (fault.torn) half?.();
    if (fault.kind === "kill") process.kill(process.pid, "SIGKILL");
  }
  if (number >= fault?.step) {
    const needsRoom = ["write", "create", "mkdir", "rename"].includes(kind);
    if (fault.kind === "full" && needsRoom && ++refusals <= MAX_REFUSALS) throw systemError("ENOSPC", kind);
    if (fault.kind === "no-sync" && kind === "sync") throw systemError("EIO", kind);
  }
  return call();
}

/** Notes a call that succeeded, for the model in disk.ts. */
function log(path, describe) {
  if (traceFile && path?.startsWith(home) && !isLock(path) && !isReserve(path))
    real.writeSync(traceFile, `${JSON.stringify(describe())}\n`);
}

function systemError(code, syscall) {
  return Object.assign(new Error(`${code}: injected, ${syscall}`), { code, syscall });
}

function waitFor(path) {
  while (!real.existsSync(path)) sleep(5);
}

function sleep(milliseconds) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);
}

/** With the lock taken out, each process locks a path of its own. */
function mutated(path) {
  return mutant === "lock" ? path.replace(/\.lock(?=$|\/)/, `.lock-${process.pid}`) : path;
}

fs.openSync = (path, flags, mode) => {
  const create = () => {
    const file = real.openSync(path, flags, mode);
    log(path, () => ({ op: "create", ...place(path), inode: inode(file) }));
    return file;
  };
  const file = flags === "wx" ? step("create", path, create) : real.openSync(path, flags, mode);
  paths.set(file, String(path));
  return file;
};

fs.closeSync = (file) => {
  paths.delete(file);
  real.closeSync(file);
};

fs.writeSync = (file, ...args) => {
  const path = paths.get(file);
  if (!path?.startsWith(home)) return real.writeSync(file, ...args);
  const [bytes, offset, length, at] = args;
  const write = (most) => {
    const written = real.writeSync(file, bytes, offset, most, at);
    log(path, () => ({
      op: "write",
      inode: inode(file),
      at,
      bytes: bytes.toString("base64", offset, offset + written),
    }));
    return written;
  };
  return step(
    "write",
    path,
    () => write(length),
    () => write(length >> 1),
  );
};

fs.ftruncateSync = (file, size) =>
  step("truncate", paths.get(file), () => {
    real.ftruncateSync(file, size);
    log(paths.get(file), () => ({ op: "truncate", inode: inode(file), size }));
  });

for (const name of ["fsyncSync", "fdatasyncSync"]) {
  fs[name] = (file) =>
    step("sync", paths.get(file), () => {
      if (mutant === (real.fstatSync(file).isDirectory() ? "folder sync" : "file sync")) return;
      real[name](file);
      if (syncTime) sleep(syncTime);
      log(paths.get(file), () => ({ op: "sync", inode: inode(file) }));
    });
}

fs.renameSync = (from, to) =>
  step("rename", to, () => {
    try {
      real.renameSync(mutated(from), mutated(to));
    } catch (error) {
      if (listSteps && isLock(to)) tell("waiting for the lock");
      throw error;
    }
    log(to, () => ({ op: "rename", ...place(to), from: place(from), inode: inode(to) }));
  });

fs.linkSync = (from, to) =>
  step("create", to, () => {
    real.linkSync(from, to);
    log(to, () => ({ op: "link", ...place(to), inode: inode(to) }));
  });

fs.rmdirSync = (path, options) => {
  real.rmdirSync(path, options);
  log(String(path), () => ({ op: "unlink", ...place(String(path)) }));
};

fs.unlinkSync = (textOrBuffer) => {
  const path = String(textOrBuffer);
  step("unlink", path, () => {
    real.unlinkSync(mutated(path));
    log(path, () => ({ op: "unlink", ...place(path) }));
  });
};

fs.mkdirSync = (path, options) =>
  step("mkdir", path, () => {
    const missing = [];
    for (let folder = path; !real.existsSync(folder); folder = dirname(folder)) missing.unshift(folder);
    const outermost = real.mkdirSync(path, options);
    for (const folder of missing) log(folder, () => ({ op: "mkdir", ...place(folder), inode: inode(folder) }));
    return outermost;
  });

if (copies) {
  const { write } = Socket.prototype;
  Socket.prototype.write = function (chunk, ...rest) {
    const jobs = Array.from(String(chunk).matchAll(/email\\?":\\?"(job\d+)@/g), ([, job]) => job);
    if (jobs.length > 0) tell(`copying ${jobs.join(" ")}`);
    if (jobs.length > 0 && copies === "die") setImmediate(() => process.kill(process.pid, "SIGKILL"));
    return write.call(this, chunk, ...rest);
  };
}

if (clock) {
  const now = Date.now;
  Date.now = () => now() + Number(real.readFileSync(clock, "utf8"));
}

if (listSteps) process.on("exit", () => tell(`steps ${JSON.stringify(steps)}`));
