import { createInterface } from "node:readline";
import { Writable } from "node:stream";
import { UsageError } from "../util/errors.js";
import { printToStderr } from "./output/streams.js";

export type Ask = (question: string, options?: { hidden?: boolean }) => Promise<string>;

/** Asks questions on the terminal. The questions go to stderr, so that `id=$(jobq add ...)` still works. */
export async function withPrompt<Result>(askQuestions: (ask: Ask) => Promise<Result>): Promise<Result> {
  let muted = false;
  const output = new Writable({
    write(text: Buffer, _encoding, written): void {
      if (!muted) printToStderr(text.toString(), "");
      written();
    },
  });
  const terminal = createInterface({
    input: process.stdin,
    output: Object.assign(output, { columns: process.stderr.columns }),
    terminal: true,
    historySize: 0,
  });
  // Unlike `question`, the iterator keeps the lines that were typed or pasted ahead.
  const lines = terminal[Symbol.asyncIterator]();
  let isOpen = true;
  terminal
    .on("SIGINT", () => terminal.close())
    .on("close", () => {
      isOpen = false;
    });
  try {
    return await askQuestions(async (question, { hidden = false } = {}) => {
      terminal.setPrompt(question);
      if (isOpen) terminal.prompt();
      muted = hidden;
      const { done, value } = await lines.next();
      muted = false;
      if (done || hidden) printToStderr("");
      if (done) throw new UsageError("cancelled", "Nothing was changed.");
      return value;
    });
  } finally {
    terminal.close();
  }
}
