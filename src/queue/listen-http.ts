import { answerUnsubscribe, sendPage, TRY_AGAIN, unsubscribePath } from "../outbox/blocks/unsubscribe-pages.js";
import { type Listening, listenOn } from "../util/listen.js";
import { checkOptions } from "../util/objects.js";
import type { JobQueueOptions } from "./job-queue.js";
import { LiveQueue } from "./live-queue.js";

export interface ListenHttpOptions extends Pick<JobQueueOptions, "home" | "file" | "connection"> {
  port: number;
  /** Default: 127.0.0.1. */
  host?: string;
  /** Told why a request had to be answered with "try again". */
  onFault?(error: unknown): void;
}

/** Serves the unsubscribe links of a queue's mail until it is closed. It follows changes to the settings. */
export async function listenHttp(options: ListenHttpOptions): Promise<Listening> {
  checkOptions(options, ["port", "host", "onFault", "home", "file", "connection"], "listenHttp");
  const { port, host = "127.0.0.1", onFault, ...choice } = options;
  const live = new LiveQueue({ ...choice, lockFreeReads: true });
  // A missing setting is refused now, and not with each request.
  unsubscribePath(live.last.connection.settings);
  const { createServer } = await import("node:http");
  const server = createServer(async (request, response) => {
    let page = TRY_AGAIN;
    try {
      const { connection, blockList } = live.current();
      page = await answerUnsubscribe(request, connection.settings, blockList);
    } catch (error) {
      onFault?.(error);
    }
    sendPage(response, page);
  });
  const close = async (): Promise<void> => {
    server.close().closeAllConnections();
    await live.close();
  };
  return { ...(await listenOn(server, host, port)), close };
}
