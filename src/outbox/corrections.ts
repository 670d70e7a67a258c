import { addressKey } from "../codec/address/keys.js";
import { type Delivery, type DeliveryState, wentOut } from "../model/history.js";

/** Someone who was put in the place of a corrected address. */
export interface Successor {
  readonly address: string;
  /** Undefined if `all` does not have them. */
  readonly state?: DeliveryState;
  /** They had the mail before the correction, so nothing went because of it. */
  readonly hadIt: boolean;
}

/** Follows later corrections too. `all` are the deliveries of the same mail. */
export function successorsOf({ correctedTo = [], at = 0 }: Delivery, all: readonly Delivery[]): Successor[] {
  return correctedTo.flatMap((address) => {
    const own = all.find((other) => addressKey(other.address) === addressKey(address));
    if (own?.correctedTo && (own.at ?? 0) > at) return successorsOf(own, all);
    return { address, state: own?.state, hadIt: own !== undefined && wentOut(own) && (own.at ?? 0) < at };
  });
}
