import type { KeptKey } from "../../model/history.js";
import { CLOCK_SKEW } from "./claims.js";
import type { StoredKey } from "./ledger/keys.js";
import type { FileLedger } from "./ledger/ledger.js";
import type { QueueState, Transaction } from "./state.js";

/** The id of the job that has taken this key, whether it is stored or finished. */
export function holderOf(name: string, transaction: Transaction, ledger: FileLedger): string | undefined {
  const state: QueueState | undefined = transaction.state;
  const stored = state?.holderOf(name);
  if (stored !== undefined) return stored;
  const kept = state?.keptKeys.get(name) ?? ledger.keys.find(name);
  return kept && isStillKept(kept, transaction) ? kept.id : undefined;
}

/** The keys that finished jobs still keep. */
export function listKeptKeys({ state }: Transaction, ledger: FileLedger): KeptKey[] {
  const inLedger = ledger.keys.where(({ name }) => !state.keptKeys.has(name));
  const kept = [...inLedger, ...state.keptKeys.values()].filter(({ until }) => until > Date.now());
  return kept.map(({ name, id, queue, until }) => ({ name, id, queue, until }));
}

/** After the clock was set back: each key with a `keptAt` in the future lasts its usual time from now. */
export function restartFutureKeyExpiry(transaction: Transaction, ledger: FileLedger): void {
  const { keptKeys } = transaction.state;
  const now = Date.now();
  const inLedger = ledger.keys.where(({ name, keptAt = now }) => keptAt > now && !keptKeys.has(name));
  for (const key of [...keptKeys.values(), ...inLedger]) isStillKept(key, transaction);
}

/**
 * A `keptAt` in the future means that the clock was wrong then, or is now. Such a key lasts its usual time from when
 * this is first seen (`doubtedAt`). Its `until` is not changed, in case the present clock is the wrong one.
 */
function isStillKept(key: StoredKey, { change }: Transaction): boolean {
  const now = Date.now();
  const { until, keptAt = now, doubtedAt } = key;
  if (until <= now) return false;
  if (keptAt <= now + CLOCK_SKEW) return true;
  if (doubtedAt !== undefined && doubtedAt <= now) return now - doubtedAt < until - keptAt;
  change(["key", { ...key, doubtedAt: now }]);
  return true;
}
