// What a disk may hold after a power cut, going by POSIX alone and not by any one file system's kindness:
// a file's bytes are safe once the file is synced, a name is safe once its folder is synced, and each change
// that is not yet safe meets its own fate, whatever became of the others.
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Random } from "./random.js";

type FileChange = { size: number } | { at: number; bytes: Buffer };
type NameChange = { removes?: string; adds?: [name: string, node: Node] };
type File = { bytes: Buffer; unsynced: FileChange[] };
type Folder = { names: Map<string, Node>; unsynced: NameChange[] };
type Node = File | Folder;

export type Image = Buffer | Map<string, Image>;

/** Like a lock, the reserve holds no data and is never synced. */
const isLock = (name: string) => /\.(lock|reserve)/.test(name);

/** Follows the trace that preload.cjs writes, from a folder whose present contents count as synced. */
export class Disk {
  readonly #path: string;
  readonly #trace: string;
  readonly #inodes = new Map<number, Node>();
  readonly #root: Node;
  #linesRead = 0;

  constructor(path: string, trace: string) {
    this.#path = path;
    this.#trace = trace;
    this.#root = this.#scan(path);
    writeFileSync(trace, "");
  }

  /** One of the things that a power cut could leave now. */
  afterPowerCut(random: Random): Image {
    this.#catchUp();
    return imageOf(this.#root, random);
  }

  /** With nothing lost. If this is not what the folder holds, jobq wrote by a call that the preload does not see. */
  intact(): Image {
    this.#catchUp();
    return imageOf(this.#root);
  }

  #scan(path: string): Node {
    const stats = statSync(path);
    const node = stats.isDirectory()
      ? { names: new Map(namesIn(path).map((name) => [name, this.#scan(join(path, name))])), unsynced: [] }
      : { bytes: readFileSync(path), unsynced: [] };
    this.#inodes.set(stats.ino, node);
    return node;
  }

  #catchUp() {
    const lines = readFileSync(this.#trace, "utf8").split("\n").slice(this.#linesRead, -1);
    this.#linesRead += lines.length;
    for (const line of lines) this.#follow(JSON.parse(line));
  }

  #follow({ op, inode, folder, name, from, at, bytes, size }) {
    if (op === "create") this.#inodes.set(inode, { bytes: Buffer.alloc(0), unsynced: [] });
    if (op === "mkdir") this.#inodes.set(inode, { names: new Map(), unsynced: [] });
    const node = this.#inodes.get(inode);
    const parent = this.#inodes.get(folder) as Folder;
    if (op === "unlink") parent.unsynced.push({ removes: name });
    else if (node === undefined) throw new Error(`the trace of ${this.#path} has a ${op} of an unknown file`);
    else if (op === "write") (node as File).unsynced.push({ at, bytes: Buffer.from(bytes, "base64") });
    else if (op === "truncate") (node as File).unsynced.push({ size });
    else if (op === "rename" && from.folder !== folder) {
      (this.#inodes.get(from.folder) as Folder).unsynced.push({ removes: from.name });
      parent.unsynced.push({ adds: [name, node] });
    } else if (op !== "sync") parent.unsynced.push({ removes: from?.name, adds: [name, node] });
    else Object.assign(node, "names" in node ? { names: namesOf(node) } : { bytes: bytesOf(node) }, { unsynced: [] });
  }
}

function imageOf(node: Node, random?: Random): Image {
  if (!("names" in node)) return bytesOf(node, random);
  return new Map([...namesOf(node, random)].map(([name, child]) => [name, imageOf(child, random)]));
}

function namesOf(folder: Folder, random?: Random) {
  const names = new Map(folder.names);
  for (const { removes, adds } of folder.unsynced) {
    if (random?.oneIn(2)) continue;
    names.delete(removes);
    if (adds) names.set(...adds);
  }
  return names;
}

function bytesOf(file: File, random?: Random) {
  let content = file.bytes;
  for (const change of file.unsynced) {
    if ("size" in change) {
      if (!random?.oneIn(2)) content = Buffer.concat([content], change.size);
      continue;
    }
    const survivor = random ? random.pick(FATES)(change.bytes, random) : change.bytes;
    if (survivor.length === 0) continue;
    content = Buffer.concat([content], Math.max(content.length, change.at + survivor.length));
    survivor.copy(content, change.at);
  }
  return content;
}

const FATES: ((bytes: Buffer, random: Random) => Buffer)[] = [
  (bytes) => bytes,
  (bytes) => bytes,
  () => Buffer.alloc(0),
  (bytes, random) => bytes.subarray(0, random.between(0, bytes.length)),
  (bytes) => Buffer.alloc(bytes.length),
  (bytes, random) => Buffer.from(bytes).fill(0, random.between(0, bytes.length)),
  (bytes, random) => {
    const start = random.oneIn(3) ? 0 : random.between(0, bytes.length);
    return Buffer.from(bytes).fill(0, start, random.between(start, bytes.length));
  },
];

function namesIn(folder: string) {
  return readdirSync(folder).filter((name) => !isLock(name));
}

export function readImage(path: string): Image {
  if (!statSync(path).isDirectory()) return readFileSync(path);
  return new Map(namesIn(path).map((name) => [name, readImage(join(path, name))]));
}

/** Locks are never synced, so any of those in `locksFrom` may be there after the cut, or not. */
export function writeImage(image: Image, path: string, locksFrom: string, random: Random) {
  if (!(image instanceof Map)) return writeFileSync(path, image, { mode: 0o600 });
  mkdirSync(path, { mode: 0o700 });
  for (const [name, child] of image) writeImage(child, join(path, name), join(locksFrom, name), random);
  for (const name of existsSync(locksFrom) ? readdirSync(locksFrom).filter(isLock) : [])
    if (random.fork(name.endsWith(".lock") ? "held" : "spare").oneIn(2))
      cpSync(join(locksFrom, name), join(path, name), { recursive: true });
}
