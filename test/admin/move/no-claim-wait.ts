// A move waits one second after pausing its source, for a worker to make its last claim. A test file that runs no
// worker during its in-process moves imports this file to skip that wait. The built command still waits.
import { vi } from "vitest";

vi.mock("node:timers/promises", async (importOriginal) => {
  const timers = await importOriginal<typeof import("node:timers/promises")>();
  return { ...timers, setTimeout: (delay, ...rest) => timers.setTimeout(delay === 1000 ? 0 : delay, ...rest) };
});
