import type { Contest, Target } from "./contests.js";

const COLUMNS = ["Row", "Work", "Beside", "jobq", "Peer", "Ratio (min–max)", "Target", "Result"];

export const TABLE_HEAD = `${line(COLUMNS)}\n${line(COLUMNS.map(() => "---"))}`;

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
