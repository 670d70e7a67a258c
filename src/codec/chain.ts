import { type ChainPlace, MAX_CHAIN_STEPS } from "../model/chain.js";
import { isObject } from "../util/objects.js";
import { isName, reader } from "./fields.js";

const isDoneStep = (step: unknown): step is ChainPlace["before"][number] =>
  isObject(step) && typeof step.id === "string" && isName(step.taskName);

export const chainField = reader(
  `{ "before": [{ "id", "taskName" }], "next": [task names] }, of at most ${MAX_CHAIN_STEPS} steps`,
  (value): ChainPlace | undefined => {
    if (!isObject(value)) return undefined;
    const { before = [], next = [], ...unknown } = value;
    if (!Array.isArray(before) || !Array.isArray(next) || Object.keys(unknown).length > 0) return undefined;
    if (before.length + next.length >= MAX_CHAIN_STEPS) return undefined;
    return before.every(isDoneStep) && next.every(isName) ? { before, next } : undefined;
  },
);
