import { expect } from "vitest";
import { makeHome, relayForTest } from "../../support/home.js";

/** A home that sends to its own relay. `deliver` runs the queue, and gives every mail that has arrived. */
export async function makeSite({ config = {}, relay: options = {} } = {}) {
  const relay = await relayForTest(options);
  const home = makeHome({ config, env: relay.env });
  return {
    relay,
    home,
    sendmail: (input, ...args: string[]) => home.start(["sendmail", ...args], { input }).ended,
    async deliver() {
      const run = await home.jobq("run");
      expect(run.code, run.stdout + run.stderr).toBe(0);
      return relay.mails;
    },
  };
}

export const bodyOf = (bytes: Buffer) => bytes.subarray(bytes.indexOf("\r\n\r\n") + 4);
