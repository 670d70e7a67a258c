import { printToStderr, terminalWidth } from "./streams.js";

/** A bar appears once the work has taken this long, or at once for many items. */
const FIRST_DRAW_MS = 300;
const MANY = 1000;
const REDRAW_MS = 100;
const MAX_BAR_WIDTH = 30;
const CLEAR_LINE = "\r\u001b[K";

/** A progress bar on stderr. Off a terminal it does nothing. */
export class ProgressLine {
  readonly #label: string;
  readonly #total: number;
  readonly #width = terminalWidth("stderr");
  #done = 0;
  #drawAt: number;
  #drawn = "";

  constructor(label: string, total: number) {
    this.#label = label;
    this.#total = total;
    this.#drawAt = total >= MANY ? 0 : Date.now() + FIRST_DRAW_MS;
  }

  advance(): void {
    this.#done++;
    if (this.#width === undefined || this.#done >= this.#total || Date.now() < this.#drawAt) return;
    this.#drawAt = Date.now() + REDRAW_MS;
    const count = `${this.#done}/${this.#total}`;
    const length = Math.max(0, Math.min(MAX_BAR_WIDTH, this.#width - this.#label.length - count.length - 3));
    const filled = Math.floor((length * this.#done) / this.#total);
    this.#drawn = `${this.#label} ${"█".repeat(filled)}${"░".repeat(length - filled)} ${count}`;
    printToStderr(CLEAR_LINE + this.#drawn, "");
  }

  /** Lets `write` print lines of its own, and keeps the bar below them. */
  above(write: () => void): void {
    if (this.#drawn) printToStderr(CLEAR_LINE, "");
    write();
    if (this.#drawn) printToStderr(this.#drawn, "");
  }

  finish(): void {
    if (this.#drawn) printToStderr(CLEAR_LINE, "");
    this.#drawn = "";
  }
}
