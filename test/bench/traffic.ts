const END_OF_MAIL = "\r\n.\r\n";

/** What has passed on its way to the relay, with times by `performance.now`. */
export class Traffic {
  firstConnectionAt = Number.NaN;
  lastMailAt = Number.NaN;
  mails = 0;
  #awaited: { text: string; at?: number } | undefined;

  /** `at` is set once a mail with this text in it has passed whole. */
  expect(text: string): { at?: number } {
    this.#awaited = { text };
    return this.#awaited;
  }

  /** Returns the function to call with each chunk that a new client sends. */
  connected(): (chunk: Buffer) => void {
    this.firstConnectionAt ||= performance.now();
    let pending = "";
    return (chunk) => {
      const mails = (pending + chunk.toString("latin1")).split(END_OF_MAIL);
      pending = mails.pop() as string;
      for (const mail of mails) {
        this.mails++;
        this.lastMailAt = performance.now();
        if (this.#awaited && mail.includes(this.#awaited.text)) this.#awaited.at ??= this.lastMailAt;
      }
    };
  }
}
