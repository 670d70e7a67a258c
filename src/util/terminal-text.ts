import { printable } from "./text.js";

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the sequences that set a colour or clear a line
const DECORATION = /\u001b\[[\d;:]*[mK]/g;

/** Turns a program's output, as it comes, into text that holds nothing for a terminal to obey but line ends and tabs. */
export class TerminalText {
  readonly #decoder = new TextDecoder();
  #endedInReturn = false;

  /** Each state of a progress bar gets a line of its own, since a carriage return could hide what came before it. */
  of(bytes: Uint8Array): string {
    const decoded = this.#decoder.decode(bytes, { stream: true });
    const text = this.#endedInReturn ? decoded.replace(/^\n/, "") : decoded;
    if (decoded !== "") this.#endedInReturn = decoded.endsWith("\r");
    return text
      .replace(DECORATION, "")
      .replace(/\r\n?/g, "\n")
      .replace(/[^\n\t]+/g, printable);
  }
}
