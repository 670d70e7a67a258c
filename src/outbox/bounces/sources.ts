// The messages in what `readBounces` is given. Nothing is moved or changed.
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { MEGABYTE, megabytes } from "../../model/limits.js";
import { InputError, systemCode, UsageError, unlessCode, whyUnreadable } from "../../util/errors.js";

/** A message or an mbox, or the path of such a file, of a Maildir, or of a folder of such files. */
export type BounceSource = Uint8Array | string | { path: string };

export interface RawMessage {
  readonly source: string;
  readonly eml: Uint8Array;
}

/** Only this much of a message is read. The report comes first, and the rest is the returned mail. */
export const HEAD_BYTES = MEGABYTE / 2;
export const MAX_MBOX_BYTES = 256 * MEGABYTE;

const MBOX_SEPARATOR = /(?<=^|\n\r?\n)From \S* +\w{3},? .{10,60}\r?\n/;
const READ_AGAIN = "Correct that, and read them all again: no report counts twice.";

export function* messagesIn(sources: readonly BounceSource[]): Generator<RawMessage> {
  for (const source of sources) {
    if (typeof source === "string" || source instanceof Uint8Array) yield* split("input", Buffer.from(source));
    else if (typeof source?.path === "string") yield* messagesAt(source.path);
    else throw new UsageError("readBounces takes messages, as text or bytes, and objects such as { path }");
  }
}

function* messagesAt(path: string): Generator<RawMessage> {
  try {
    if (!statSync(path).isDirectory()) return yield* split(path, readFile(path));
    // A mail program moves messages from new to cur, so one that has gone from the first is met in the second.
    const maildir = ["new", "cur"].map((name) => join(path, name)).filter((folder) => existsSync(folder));
    for (const folder of maildir.length > 0 ? maildir : [path]) {
      const files = readdirSync(folder, { withFileTypes: true }).filter(
        (file) => file.isFile() || file.isSymbolicLink(),
      );
      for (const name of files.map((file) => file.name).sort()) {
        const bytes = name.startsWith(".") ? undefined : unlessCode(["ENOENT"], () => readFile(join(folder, name)));
        if (bytes) yield* split(join(folder, name), bytes);
      }
    }
  } catch (error) {
    if (systemCode(error) === undefined) throw error;
    throw new InputError(`cannot read ${path}: ${whyUnreadable(error)}`, READ_AGAIN);
  }
}

function readFile(path: string): Buffer {
  const stats = statSync(path);
  if (!stats.isFile()) throw new InputError(`${path} is not an ordinary file`, "Give a pipe as standard input.");
  if (stats.size <= MAX_MBOX_BYTES) return readFileSync(path);
  throw new InputError(`${path} is larger than the limit of ${megabytes(MAX_MBOX_BYTES)}`, READ_AGAIN);
}

function* split(name: string, bytes: Buffer): Generator<RawMessage> {
  if (bytes.toString("latin1", 0, 5) !== "From ") return yield { source: name, eml: bytes.subarray(0, HEAD_BYTES) };
  const messages = bytes.toString("latin1").split(MBOX_SEPARATOR).filter(Boolean);
  for (const [index, text] of messages.entries()) {
    const source = messages.length > 1 ? `${name}, message ${index + 1}` : name;
    yield { source, eml: Buffer.from(text.slice(0, HEAD_BYTES), "latin1") };
  }
}
