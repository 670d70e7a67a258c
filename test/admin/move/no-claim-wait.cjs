// Preloaded into the built command, to skip the same wait as no-claim-wait.ts does.
const timers = require("node:timers/promises");

const { setTimeout } = timers;
timers.setTimeout = (delay, ...rest) => setTimeout(delay === 1000 ? 0 : delay, ...rest);
