// 0.2.0 kept the untold news of every app on a server in one note for each channel. Each run takes from there the jobs
// of the queues that it works on, so that no app is told of another's.

import type { Queues } from "../../model/driver.js";
import type { Notes } from "../../state/notes.js";
import { NOTICE_NOTE, type NotedJob, type NoticeNote } from "./state.js";

export async function inheritNews(notes: Notes, queues: Queues): Promise<void> {
  if (notes.mainQueue === undefined) return;
  const isOwn = ({ queue }: NotedJob): boolean => queues?.includes(queue) ?? true;
  const isLeft = (job: NotedJob): boolean => !isOwn(job);
  for (const name of ["mail", "command"].map((channel) => NOTICE_NOTE + channel)) {
    const shared = notes.serverWide<NoticeNote>(name);
    const { news = {}, adding = {} as NonNullable<NoticeNote["news"]>, last } = shared.value ?? {};
    const failed = [...(adding.failed ?? []), ...(news.failed ?? [])];
    const done = [...(adding.done ?? []), ...(news.done ?? [])];
    if (![...failed, ...done].some(isOwn)) continue;
    const rest = { failed: failed.filter(isLeft), done: done.filter(isLeft) };
    if (!(await shared.swap({ last, news: rest }))) continue;
    await notes.named<NoticeNote>(name).update((own) => ({
      ...own,
      news: {
        ...news,
        ...own?.news,
        failed: [...failed.filter(isOwn), ...(own?.news?.failed ?? [])],
        done: [...done.filter(isOwn), ...(own?.news?.done ?? [])],
      },
    }));
  }
}
