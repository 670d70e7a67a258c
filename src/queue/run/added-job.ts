import { capabilitiesOf } from "../../model/capabilities.js";
import { CLOCK_TOLERANCE } from "../../model/clock.js";
import type { Driver } from "../../model/driver.js";
import { KEY_LIFETIME } from "../../model/history.js";
import { type Chain, findChain } from "../jobs/chain.js";

/** What became of a job that jobq added by itself. Undefined if there is no trace of it any more. */
export async function chainOfAdded(
  driver: Driver,
  { id, queue, addedAt }: { id: string; queue: string; addedAt: number },
  keepHistory: number,
): Promise<Chain | undefined> {
  const age = Date.now() - addedAt;
  const scope = { driver, queues: capabilitiesOf(driver).coversEveryQueue ? undefined : [queue] };
  const chain = await findChain(scope, id, age > 0 ? addedAt - CLOCK_TOLERANCE : undefined);
  // A job that was added under a wrong clock may have finished before its own date.
  const checked = chain?.current.state === "queued" || !chain ? await findChain(scope, id) : chain;
  // On a broker, a job that was purged, or whose history has lapsed, looks queued for as long as any other job is.
  return checked?.current.state === "queued" && Math.abs(age) > Math.min(keepHistory, KEY_LIFETIME)
    ? undefined
    : checked;
}
