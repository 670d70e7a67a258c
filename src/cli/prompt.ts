// Questions on the terminal. They go to stderr, so that `id=$(jobq add ...)` still works.
import { createInterface, type Interface, type Key } from "node:readline";
import { Writable } from "node:stream";
import { setTimeout as pause } from "node:timers/promises";
import { UsageError } from "../util/errors.js";
import { printable } from "../util/text.js";
import { printToStderr } from "./output/streams.js";

interface AskOptions {
  /** The answer is not shown. */
  hidden?: boolean;
  /** The answer is every line up to Ctrl-D, so no question can follow it. */
  multiline?: boolean;
}

export type Ask = (question: string, options?: AskOptions) => Promise<string>;

/** A terminal hands over a paste in pieces. The paste is over once no key has come for this long. */
const PASTE_GAP_MS = 50;

/** Rejects if the user cancels, or gives more lines than the questions take. */
export async function withPrompt<Result>(askQuestions: (ask: Ask) => Promise<Result>): Promise<Result> {
  const prompt = new Prompt();
  try {
    const result = await askQuestions((question, { hidden = false, multiline = false } = {}) =>
      multiline ? prompt.askForText(question) : prompt.askForLine(question, hidden),
    );
    await prompt.refuseLeftovers();
    return result;
  } finally {
    prompt.close();
  }
}

class Prompt {
  readonly #terminal: Interface;
  /** The lines that no question has taken yet. A paste can answer questions before they are asked. */
  readonly #lines: string[] = [];
  /** Only Ctrl-D ends the input. Ctrl-C or a lost terminal cancels it, so that half a message is never taken for all. */
  #state: "open" | "ended" | "cancelled" = "open";
  #isMuted = false;
  #keyCount = 0;
  #wake = (): void => {};

  constructor() {
    const output = new Writable({
      write: (text: Buffer, _encoding, written): void => {
        if (!this.#isMuted) printToStderr(text.toString(), "");
        written();
      },
    });
    this.#terminal = createInterface({
      input: process.stdin,
      output: Object.assign(output, { columns: process.stderr.columns }),
      terminal: true,
      historySize: 0,
      prompt: "",
    })
      .on("line", (line) => {
        this.#lines.push(line);
        this.#wake();
      })
      .on("SIGINT", () => this.#terminal.close())
      .on("close", () => {
        if (this.#state === "open") this.#state = "cancelled";
        this.#wake();
      });
    skipMeasuringInPastes(this.#terminal);
    process.stdin.prependListener("keypress", this.#onKey);
  }

  async askForLine(question: string, hidden: boolean): Promise<string> {
    const [pasted] = this.#lines;
    // The paste is on the screen already, but not which question each of its lines has answered.
    if (pasted !== undefined) printToStderr(hidden ? question : question + printable(pasted));
    else this.#show(question);
    this.#isMuted = hidden;
    await this.#waitUntil(() => this.#lines.length > 0);
    this.#isMuted = false;
    if (hidden && pasted === undefined) printToStderr("");
    return this.#lines.shift() ?? cancel();
  }

  async askForText(question: string): Promise<string> {
    printToStderr(question);
    this.#show("");
    await this.#waitUntil(() => this.#state === "ended");
    return this.#lines.length > 0 ? this.#lines.splice(0).join("\n") : cancel();
  }

  /** Reads a paste to its end first, because the shell would run the rest of it as commands. */
  async refuseLeftovers(): Promise<void> {
    this.#isMuted = true;
    for (let seen = -1; this.#state === "open" && seen !== this.#keyCount; await pause(PASTE_GAP_MS))
      seen = this.#keyCount;
    if (this.#state === "cancelled") cancel();
    const unfinished = this.#state === "open" ? this.#terminal.line : "";
    if ([...this.#lines, unfinished].some((line) => line.trim() !== ""))
      throw new UsageError("more lines were given than were asked for", "Nothing was changed. Answer in one line.");
  }

  close(): void {
    process.stdin.off("keypress", this.#onKey);
    this.#terminal.close();
  }

  #show(question: string): void {
    this.#terminal.setPrompt(question);
    // The cursor stays where it is, since a paste may have stopped in the middle of a line.
    if (this.#state === "open") this.#terminal.prompt(true);
  }

  async #waitUntil(isAnswered: () => boolean): Promise<void> {
    while (this.#state === "open" && !isAnswered()) await new Promise<void>((wake) => (this.#wake = wake));
    if (this.#state === "cancelled") cancel();
  }

  /** readline heeds Ctrl-D only on an empty line, but pasted text often has no line break at its end. */
  readonly #onKey = (_text: string | undefined, { ctrl, name }: Key): void => {
    this.#keyCount++;
    const { line, cursor } = this.#terminal;
    if (!ctrl || name !== "d" || cursor < line.length || this.#state !== "open") return;
    this.#state = "ended";
    if (line === "") return;
    this.#lines.push(line);
    printToStderr("");
    this.#terminal.close();
  };
}

/**
 * readline measures the whole line for each character, so a pasted line of minified HTML would take minutes. It turns
 * completion off until a paste's last character, and only that one needs measuring.
 */
function skipMeasuringInPastes(terminal: Interface & { isCompletionEnabled?: boolean }): void {
  const measure = terminal.getCursorPos.bind(terminal);
  terminal.getCursorPos = () => (terminal.isCompletionEnabled === false ? { rows: 0, cols: 0 } : measure());
}

function cancel(): never {
  printToStderr("");
  throw new UsageError("cancelled", "Nothing was changed.");
}
