// A run's part in the notices. While there is nothing to tell, it loads nothing.

import type { Driver } from "../../model/driver.js";
import type { StoredHold } from "../../worker/notes.js";
import { Notes } from "../../worker/notes.js";
import type { Verdict } from "../../worker/verdict.js";
import type { Setup } from "../schedules/definition.js";
import {
  type Channel,
  channelsOf,
  isNews,
  isRecent,
  NOTICE_INTERVAL,
  NOTICE_NOTE,
  type NoticeNote,
  untoldHolds,
  withNews,
} from "./state.js";

export interface NoticeRound {
  readonly setup: Setup;
  readonly driver: Driver;
  readonly notes: Notes;
  /** A queue that this run takes from. */
  readonly queue: string;
  /** News that is younger than this waits for more to join it. */
  readonly gatherFor: number;
  /** The tasks whose holds keep a stored job waiting. A hold's note can outlast its jobs. */
  heldTasks(): Promise<string[]>;
}

/** Call this before the verdicts are stored, so that no crash leaves a failure untold. Undefined if there is no news. */
export function noteNews({ settings }: Setup, driver: Driver, verdicts: readonly Verdict[]): Promise<void> | undefined {
  if (!settings.notify) return undefined;
  const byChannel = channelsOf(settings)
    .map((channel) => ({ channel, own: verdicts.filter((verdict) => isNews(verdict, channel, settings)) }))
    .filter(({ own }) => own.length > 0);
  if (byChannel.length === 0) return undefined;
  return Notes.read(driver).then(async (notes) => {
    for (const { channel, own } of byChannel) {
      const note = notes.named<NoticeNote>(NOTICE_NOTE + channel);
      await note.update((value) => ({ ...value, news: withNews(value?.news, own, Date.now()) }));
    }
  });
}

/** Adds a notice for this channel if one is due. Returns whether it did. */
export async function serveChannel(channel: Channel, round: NoticeRound): Promise<boolean> {
  const { notes, gatherFor } = round;
  const note = notes.named<NoticeNote>(NOTICE_NOTE + channel);
  const { news, adding, last } = note.value ?? {};
  const holds = channel === "command" ? await stillHolding(untoldHolds(notes, note.value), round) : [];
  const isGathered = [...(news?.failed ?? []), ...(news?.done ?? [])].some(({ at }) => !isRecent(at, gatherFor));
  const isDue = isGathered && !(last && isRecent(last.addedAt, NOTICE_INTERVAL));
  if (!adding && !isDue && holds.length === 0) return false;
  return (await import("./notifier.js")).addNotice({ ...round, channel, note, holds });
}

async function stillHolding(holds: StoredHold[], round: NoticeRound): Promise<StoredHold[]> {
  const tasks = holds.length > 0 ? await round.heldTasks() : [];
  return holds.filter(({ task }) => tasks.includes(task));
}
