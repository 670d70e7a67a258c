/** What the history says of a saved mail in place of a relay's reply, before the path. */
export const SAVED_REPLY = "not sent, but saved as";

export function isSavedReply(reply: string | undefined): boolean {
  return reply?.startsWith(SAVED_REPLY) === true;
}
