import type { Receipt } from "../../../model/history.js";
import type { Sql } from "../sql.js";
import type { SqlStore } from "../store.js";
import { insertHistory } from "./history.js";
import { keepKeys } from "./keys.js";

export function keepReceipts(store: SqlStore, receipts: readonly Receipt[]): Sql[] {
  const entries = receipts.flatMap(({ history }) => history ?? []);
  const keys = receipts.flatMap(({ key }) => key ?? []);
  return [...insertHistory(store, entries), ...keepKeys(store, keys)];
}
