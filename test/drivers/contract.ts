import { expect, test, vi } from "vitest";
import { type ContractSubject, driverContract, type OptionalMethod } from "../../src/contract/index.js";

/**
 * Declares the contract's cases as tests. `absent` names the optional methods that the driver is meant to lack.
 * The suite must skip exactly their cases, so a method cannot go missing unseen, and the only skips that vitest
 * reports are for missing programs.
 */
export function testContract(subject: ContractSubject, absent: OptionalMethod[]) {
  for (const { name, method, run } of driverContract(subject)) {
    const isAbsent = absent.includes(method);
    test.concurrent(isAbsent ? `has no ${method}, so the suite skips "${name}"` : name, async () => {
      const skip = vi.fn();
      await run({ skip });
      expect(skip.mock.calls).toEqual(isAbsent ? [[`the driver has no ${method}()`]] : []);
    });
  }
}
