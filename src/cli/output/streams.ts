// Writes go straight to the descriptors. That way nothing is still buffered at exit, and `add` does not pay for
// setting up Node's own streams.
import { fstatSync, readSync, writeSync } from "node:fs";
import { messageOf, StorageError, systemCode, unlessThrows } from "../../util/errors.js";
import { onPossiblePipe } from "../../util/files.js";
import { printable } from "../../util/text.js";

type StreamName = "stdin" | "stdout" | "stderr";

const DESCRIPTORS = { stdin: 0, stdout: 1, stderr: 2 };

const CHUNK_LENGTH = 64 * 1024;

/** The program that read the output, such as `head`, has closed the pipe. The command ends quietly. */
export class OutputClosed extends Error {}

/** Prints a result. Text from jobs and relays must have been through `printable`. */
export function print(line: string): void {
  printBytes(`${line}\n`);
}

/** As `print`, with no line end added. */
export function printBytes(bytes: string | Uint8Array): void {
  try {
    writeAll(DESCRIPTORS.stdout, bytes);
  } catch (error) {
    if (systemCode(error) === "EPIPE") throw new OutputClosed();
    throw new StorageError(
      `cannot write the output: ${messageOf(error)}`,
      "The output is incomplete, but what the command did stands.",
    );
  }
}

/** As `print` for each line, in far fewer writes. */
export async function printLines(lines: Iterable<string> | AsyncIterable<string>): Promise<void> {
  const output = new ChunkedOutput(printBytes);
  for await (const line of lines) output.write(line, "\n");
  output.flush();
}

export function printJson(value: unknown): void {
  printJsonText(JSON.stringify(value, null, 2));
}

/** As `printJson`, for a value that is JSON already. */
export function printJsonText(json: string): void {
  printJsonChunk(`${json}\n`);
}

/** An element at a time, since all of them may not fit in one string. `format` gives an element's JSON, indented. */
export async function printJsonArray<Item>(items: AsyncIterable<Item>, format: (item: Item) => string): Promise<void> {
  const output = new ChunkedOutput(printJsonChunk);
  let isEmpty = true;
  for await (const item of items) {
    output.write(isEmpty ? "[\n" : ",\n", format(item));
    isEmpty = false;
  }
  output.write(isEmpty ? "[]\n" : "\n]\n");
  output.flush();
}

/** JSON escapes the ASCII controls, but not the others that a terminal obeys. */
function printJsonChunk(json: string): void {
  printBytes(json.replace(/[\u007f-\u009f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g, printable));
}

export function printToStderr(text: string, end = "\n"): void {
  // If this fails, there is nowhere left to say so.
  unlessThrows(() => writeAll(DESCRIPTORS.stderr, text + end));
}

/** Says what happened and, below it, what is safe and what to do. Both are made printable. */
export function warn(problem: string, advice?: string): void {
  printToStderr(`jobq: ${printable(problem)}${advice ? `\n      ${printable(advice)}` : ""}`);
}

export function isTerminal(stream: StreamName): boolean {
  return onPossiblePipe(() => fstatSync(DESCRIPTORS[stream])).isCharacterDevice() && process[stream].isTTY === true;
}

/** Undefined unless the stream is a terminal. */
export function terminalWidth(stream: "stdout" | "stderr"): number | undefined {
  return isTerminal(stream) ? process[stream].columns || 80 : undefined;
}

/** Standard input, as it arrives. The process does nothing else while it waits. */
export function* stdinChunks(): Generator<Buffer> {
  for (;;) {
    const chunk = Buffer.allocUnsafe(CHUNK_LENGTH);
    const length = whenReady(() => readSync(DESCRIPTORS.stdin, chunk));
    if (length === 0) return;
    yield chunk.subarray(0, length);
  }
}

function writeAll(descriptor: number, output: string | Uint8Array): void {
  const bytes = typeof output === "string" ? Buffer.from(output) : output;
  for (let written = 0; written < bytes.length; ) written += whenReady(() => writeSync(descriptor, bytes, written));
}

function whenReady(transfer: () => number): number {
  for (;;) {
    try {
      return transfer();
    } catch (error) {
      // The pipe is non-blocking, and full or empty, so wait 2 ms for its other end.
      if (systemCode(error) !== "EAGAIN") throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
    }
  }
}

/** Gathers short texts into few writes. */
class ChunkedOutput {
  readonly #send: (chunk: string) => void;
  #chunk = "";

  constructor(send: (chunk: string) => void) {
    this.#send = send;
  }

  /** Texts that are given together are sent together, so a line and its end are not parted. */
  write(...texts: string[]): void {
    this.#chunk += texts.join("");
    if (this.#chunk.length >= CHUNK_LENGTH) this.flush();
  }

  flush(): void {
    this.#send(this.#chunk);
    this.#chunk = "";
  }
}
