import { chosenConnection, suggest } from "../../config/chosen-queue.js";
import { EVERY_QUEUE } from "../../state/keys.js";
import { shellWord } from "../../util/text.js";
import type { Pause } from "../conditions/conditions.js";
import { describeMove } from "../conditions/move-note.js";
import type { Connection } from "../connection/connection.js";
import { exactName } from "../connection/queues.js";

/** How to end this pause. The command names the queue as a user must type it, such as `.urgent` on a server. */
export function pauseAdvice({ queue, move }: Pause, connection: Connection): string {
  if (move) return describeMove(move);
  const flag = queue === EVERY_QUEUE ? "" : ` --queue ${shellWord(exactName(queue, connection))}`;
  return `To run them: ${suggest(`resume${flag}`, chosenConnection(connection.settings, connection.config.name))}`;
}
