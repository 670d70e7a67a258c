// Records news, and decides whether a notice is due. The code that writes a notice is loaded only when one is due.

import type { CompleteDriver } from "../../model/complete-driver.js";
import type { Setup } from "../../schedules/definition.js";
import { Notes } from "../../state/notes.js";
import { MINUTE } from "../../util/duration.js";
import { isRecent } from "../../util/time.js";
import type { Verdict } from "../../worker/verdict.js";
import type { HealthCondition } from "../status/health/condition.js";
import { changesIn, stillOpen } from "./problems.js";
import { type Channel, channelsOf, isNews, NOTICE_INTERVAL, Notices, withNews } from "./state.js";

/**
 * A reading that found no problem is trusted for this long, because reading the health costs more than the rest of an
 * idle run. A problem that begins meanwhile is still seen before its notice is due.
 */
const TRUST_HEALTH_MS = 5 * MINUTE;

interface NoticeRound {
  readonly setup: Setup;
  readonly driver: CompleteDriver;
  readonly notes: Notes;
  /** A queue that this run takes from. */
  readonly queue: string;
  /** News that is younger than this waits for more to join it. */
  readonly gatherFor: number;
  /** Absent unless it has just been read. */
  readonly health?: readonly HealthCondition[];
}

/**
 * Call this before the verdicts are stored, so that a crash cannot leave a failure unreported. Undefined if there is no
 * news.
 */
export function noteNews(
  { settings }: Setup,
  driver: CompleteDriver,
  verdicts: readonly Verdict[],
): Promise<void> | undefined {
  if (!settings.notify) return undefined;
  const byChannel = channelsOf(settings)
    .map((channel) => ({ channel, own: verdicts.filter((verdict) => isNews(verdict, channel, settings)) }))
    .filter(({ own }) => own.length > 0);
  if (byChannel.length === 0) return undefined;
  return Notes.read(driver).then(async (notes) => {
    for (const { channel, own } of byChannel) {
      const note = new Notices(notes).of(channel);
      await note.update((value) => ({ ...value, news: withNews(value?.news, own, Date.now()) }));
    }
  });
}

/** Whether the health was read a short while ago, and had nothing for a notice. */
export function wasRecentlyHealthy({ settings }: Setup, notes: Notes): boolean {
  return channelsOf(settings).every((channel) => {
    const { open = [], checkedAt = 0 } = new Notices(notes).of(channel).value ?? {};
    return open.length === 0 && isRecent(checkedAt, TRUST_HEALTH_MS);
  });
}

/** Adds a notice for this channel if one is due. Returns whether it did. */
export async function serveChannel(channel: Channel, round: NoticeRound): Promise<boolean> {
  const { notes, gatherFor, health } = round;
  const note = new Notices(notes).of(channel);
  if (health) await note.update((value) => ({ ...value, open: stillOpen(value?.open, health), checkedAt: Date.now() }));
  const { news, adding, last, open } = note.value ?? {};
  const { begun = [], ended = [] } = health ? changesIn(open, health) : {};
  const isGathered = [...(news?.failed ?? []), ...(news?.done ?? [])].some(({ at }) => !isRecent(at, gatherFor));
  const isDue = isGathered && !(last && isRecent(last.addedAt, NOTICE_INTERVAL));
  if (!adding && !isDue && begun.length + ended.length === 0) return false;
  return (await import("./notifier.js")).addNotice({ ...round, channel, note });
}
