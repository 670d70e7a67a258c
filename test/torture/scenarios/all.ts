import { fuzzing } from "../fuzz/scenario.js";
import { clockJumps, stops } from "./leases.js";
import { handEdits, inPlaceWriters, rivals } from "./meddling.js";
import { mutants } from "./mutants.js";
import { nightly } from "./nightly.js";
import { badRelay, restarts } from "./outages.js";
import { sequences } from "./sequences.js";
import { serverKills } from "./server-kills.js";
import { crashes, fullDisk, ioErrors } from "./steps.js";
import { badDisk, blackouts, kills } from "./storms.js";

export const SCENARIOS = [
  mutants,
  kills,
  crashes,
  blackouts,
  fullDisk,
  ioErrors,
  badDisk,
  rivals,
  handEdits,
  inPlaceWriters,
  stops,
  clockJumps,
  badRelay,
  restarts,
  serverKills,
  nightly,
  sequences,
  fuzzing,
];
