import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";
import { FileDriver } from "../../../src/drivers/file/driver.js";
import { testContract } from "../contract.js";

const folder = mkdtempSync(join(tmpdir(), "jobq-test-"));
afterAll(() => rmSync(folder, { recursive: true }));

testContract(
  {
    open: (settings) => new FileDriver(join(folder, "jobs.json"), settings),
    cannot: ["expireLiveLeases"],
  },
  ["locate", "removeLocated", "drain", "identify", "findQueues", "findRisks"],
);
