import type { Capabilities } from "../../model/capabilities.js";
import { MINUTE } from "../../util/duration.js";
import { BROKER } from "../capabilities.js";

export const MAX_SQS_DELAY_MS = 15 * MINUTE;

export const isFifo = (queue: string): boolean => queue.endsWith(".fifo");

export const SQS: Partial<Capabilities> = {
  ...BROKER,
  createsQueues: false,
  longestDelay: (queue) => (isFifo(queue) ? 0 : MAX_SQS_DELAY_MS),
  putBackCostsAttempt: isFifo,
};
