import type { Driver } from "../../model/driver.js";
import { newJobId } from "../../model/job.js";

/** One note of the shared state, for a change that depends on slow work and so cannot simply be made again. */
export class Note<Value> {
  readonly #driver: Driver;
  readonly #name: string;
  #text: string | undefined;

  constructor(driver: Driver, name: string, texts: ReadonlyMap<string, string>) {
    this.#driver = driver;
    this.#name = name;
    this.#text = texts.get(name);
  }

  get value(): Value | undefined {
    return this.#text === undefined ? undefined : JSON.parse(this.#text);
  }

  /** Returns false, with `value` read afresh, if another process has changed the note since it was read. */
  async swap(next: Value | undefined): Promise<boolean> {
    const text: string | undefined = JSON.stringify(next);
    const isSwapped = await this.#driver.swapNote(this.#name, this.#text, text);
    this.#text = isSwapped ? text : (await this.#driver.readNotes()).get(this.#name);
    return isSwapped;
  }

  async update(change: (value: Value | undefined) => Value | undefined): Promise<void> {
    while (!(await this.swap(change(this.value))));
  }
}

/**
 * A job that must be added exactly once is first announced in a note, with this key. Any run that finds the key there
 * adds the job under it and then takes the key out, so neither a crash nor a second run can lose or double the job.
 */
export function newKey(purpose: string): string {
  return `jobq:${purpose}:${newJobId()}`;
}
