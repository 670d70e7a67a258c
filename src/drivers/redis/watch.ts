// Redis tells a client that turns tracking on about each write to a key, whoever made it. That takes nothing from the
// `:notify` list, on which Laravel's workers block, and needs no change to the server's settings.
import type { Redis } from "ioredis";
import type { Watch } from "../../model/driver.js";
import { SECOND } from "../../util/duration.js";
import { groupBy } from "../../util/group.js";
import { within } from "../../util/promises.js";
import { Listening } from "../listening.js";
import type { RedisServer } from "./server.js";

const CHANNEL = "__redis__:invalidate";
const CONNECT_TIMEOUT_MS = 5 * SECOND;

export function watchQueues(server: RedisServer, queues: readonly string[], wake: () => void): Watch {
  return new Listening(async (closed, heard, broke) => {
    const lists = await Promise.all(queues.map((queue) => server.readyListOf(queue)));
    for (const [node, own] of groupBy(lists, ({ node }) => node)) {
      closed.throwIfAborted();
      // In version 2 of the protocol, tracking speaks through a channel.
      const client = node.newClient({ protocol: 2 });
      closed.addEventListener("abort", () => client.disconnect());
      client.on("error", broke).on("end", broke);
      const keys = own.map(({ key }) => key);
      await within(CONNECT_TIMEOUT_MS, track(client, keys, heard), () => new Error("no answer"));
    }
  }, wake);
}

async function track(client: Redis, keys: readonly string[], heard: () => void): Promise<void> {
  // A message is a list of keys, which the client passes on only as it came. A flush of the database names no key.
  client.on("messageBuffer", (_, written: unknown) => {
    if (Array.isArray(written) && written.some((key) => keys.includes(String(key)))) heard();
  });
  await client.connect();
  client.stream.unref();
  // Redis refuses a prefix that another one covers.
  const prefixes = keys.filter((key) => !keys.some((other) => other !== key && key.startsWith(other)));
  const id = await client.client("ID");
  await client.call("CLIENT", "TRACKING", "ON", "REDIRECT", id, "BCAST", ...prefixes.flatMap((key) => ["PREFIX", key]));
  await client.subscribe(CHANNEL);
}
