// Tells a server that hangs from one that is busy with a long statement. These timers are also what keeps the process
// alive while it waits, since the sockets do not.
import { formatDuration, MINUTE, SECOND } from "../../../util/duration.js";
import { within } from "../../../util/promises.js";
import type { Dialect, SqlConnection } from "../dialects/dialect.js";

const OPENING_LIMIT = 5 * SECOND;
const CHECK_EVERY = 2 * SECOND;
const STATEMENT_LIMIT = 2 * MINUTE;

class NoAnswerError extends Error {
  constructor(length: number) {
    super(`no answer in ${formatDuration(length)}`);
  }
}

export async function awaitOpening(dialect: Dialect): Promise<SqlConnection> {
  const connection = dialect.connect();
  try {
    if (dialect.singleWriter) await connection.opened;
    else await within(OPENING_LIMIT, connection.opened, () => new NoAnswerError(OPENING_LIMIT));
    return connection;
  } catch (error) {
    connection.destroy();
    throw error;
  }
}

/** Waits for a slow statement for as long as the server still answers new connections. */
export async function awaitAnswer<Result>(dialect: Dialect, answer: Promise<Result>): Promise<Result> {
  if (dialect.singleWriter) return answer;
  const began = performance.now();
  const answered = answer.then(() => true);
  for (let wait = CHECK_EVERY; !(await within(wait, answered)); wait *= 1.5) {
    const hung = await Promise.race([answer.then(() => false), isHung(dialect)]);
    const waited = performance.now() - began;
    if (hung || waited > STATEMENT_LIMIT) throw new NoAnswerError(waited);
  }
  return answer;
}

/** A refusal is an answer too. */
function isHung(dialect: Dialect): Promise<boolean> {
  return awaitOpening(dialect).then(
    (probe) => {
      probe.close();
      return false;
    },
    (error) => error instanceof NoAnswerError,
  );
}
