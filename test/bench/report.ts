import type { Contest, Target } from "./contests.js";

const COLUMNS = ["Row", "Work", "Beside", "jobq", "Peer", "Ratio (min–max)", "Target", "Result"];

export const TABLE_HEAD = `${line(COLUMNS)}\n${line(COLUMNS.map(() => "---"))}`;

export const METHOD = `Figures are medians over the rounds. A ratio is jobq's figure over the peer's in the same round.

- The sides take turns. Each turn has a new folder, new servers on loopback and a new process of plain Node, with
  \`NODE_EXTRA_CA_CERTS\` unset. Every side gets the same jobs, of about 1 KB.
- A command is timed from its spawn to its exit.
- Every other clock runs from opening the queue and its connections until the last result is stored and the queue is
  closed. For jobq that includes reading \`jobs.json\`, writing the history and rewriting \`jobs.json\`. Starting Node and
  loading code are left out for both: each process first puts one job through a second queue.
- The jobs of a drain are added beforehand, by another process. The bare pool has them in memory and stores nothing.
- Each job must be seen exactly once, smtp-sink's counter must agree, and a new process must find the queue empty
  (or, after adding, full). Otherwise the benchmark fails.
- A large queue is a plain \`jobs.json\` that jobq has changed once and run once. The rounds of a row share it.
- Bytes written are Linux's count of all that the two commands wrote, to files, sockets and pipes.
- At the limit, a command counts if it fails with its heap capped at 512 MB, or its resident memory peaks above that.
- A burst is timed from the first spawn to the last exit. The worker must then send every mail, and still be alive.
- Postfix has its default limits. Its backlog is queued beforehand, and its clock runs from its first connection to the
  relay until the last mail is there.
- A page of the dashboard is the median of 31 requests, after 30 to warm up. The chart's row is an overview that reuses its
  figures; to work them out reads the period's history. An open overview is fetched as often as its own script would.
- A wait is the median of 11 single mails, and ends when the mail's final dot reaches the relay.
- BullMQ deletes finished jobs and trims its events. nodemailer has \`TCP_NODELAY\` and never renews a connection.
- Graphile Worker is shown twice. With its defaults a crash repeats only the jobs in flight, as with jobq. With the
  batching from its performance page it locks 500 jobs ahead, and starts a job before the last result is stored.`;

/** `figures` holds each side's, round by round, with jobq's first. */
export function tableRows({ name, work, unit, peers, target }: Contest, [own = [], ...others]: number[][]): string {
  const shown = (figures: number[]): string => `${rounded(median(figures))} ${unit}`;
  if (peers.length === 0)
    return line([name, work, "", shown(own), "", "", ...verdict(median(own), target, ` ${unit}`)]);
  const rows = peers.map(({ label, target }, index) => {
    const theirs = others[index] as number[];
    const ratios = theirs.map((figure, round) => (own[round] as number) / figure);
    const ratio = median(ratios);
    const spread = `${ratio.toFixed(2)}x (${Math.min(...ratios).toFixed(2)}–${Math.max(...ratios).toFixed(2)})`;
    return line([name, work, label, shown(own), shown(theirs), spread, ...verdict(ratio, target, "x")]);
  });
  return rows.join("\n");
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] as number) + (sorted[Math.ceil(middle)] as number)) / 2;
}

function verdict(value: number, target: Target | undefined, unit: string): [target: string, result: string] {
  if (target === undefined) return ["", ""];
  const [bound, met] =
    "atLeast" in target
      ? [`at least ${target.atLeast}`, value >= target.atLeast]
      : [`at most ${target.atMost}`, value <= target.atMost];
  return [bound + unit, met ? "met" : "**missed**"];
}

function rounded(figure: number): string {
  return figure.toLocaleString("en", figure < 10 ? { maximumFractionDigits: 3 } : { maximumSignificantDigits: 3 });
}

function line(cells: string[]): string {
  return `| ${cells.join(" | ")} |`;
}
