import { resolve } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { findProgram } from "../support/programs.js";
import { type Contest, contests } from "./contests.js";
import { describeMachine, installPeers } from "./machine.js";
import { TABLE_HEAD, tableRows } from "./report.js";
import type { Conditions } from "./trial.js";

interface Flags {
  only?: string[];
  rounds: number;
  scale: number;
  profile?: string;
}

async function main(): Promise<void> {
  const { only, rounds, scale, profile } = readFlags();
  const chosen = choose(contests(scale), only);
  const signal = stopOnSignals();
  if (profile !== undefined) return profileAll(chosen, resolve(profile), signal);

  installPeers();
  console.log(`${describeMachine()}\n- Rounds: ${rounds}`);
  if (scale !== 1) console.log(`- Sizes are ${scale} times those that the targets were set for`);
  console.log(`\n${TABLE_HEAD}`);
  for (const contest of chosen) {
    const start = performance.now();
    try {
      console.log(tableRows(contest, await measure(contest, rounds, { signal })));
      console.error(`bench: ${contest.name} took ${Math.ceil((performance.now() - start) / 1000)}s`);
    } catch (error) {
      if (signal.aborted) throw error;
      // The other rows are still worth their minutes.
      console.error(`bench: ${contest.name} failed: ${(error as Error).message}`);
      process.exitCode = 1;
    }
  }
}

/** Gives each side's figures, round by round, with jobq's first. */
async function measure({ jobq, peers, untimed }: Contest, rounds: number, conditions: Conditions): Promise<number[][]> {
  const sides = [jobq, ...peers.map(({ side }) => side)].map((side) => ({ side, figures: [] as number[] }));
  for (let round = 0; round < (untimed ? 1 : rounds); round++) {
    // Whoever goes second inherits a warm cache and a busy disk, so the order is turned round each time.
    for (const { side, figures } of round % 2 ? sides.toReversed() : sides) figures.push(await side(conditions));
  }
  return sides.map(({ figures }) => figures);
}

async function profileAll(chosen: Contest[], folder: string, signal: AbortSignal): Promise<void> {
  for (const { name, jobq } of chosen) {
    const file = `${name}.cpuprofile`;
    await jobq({ signal, nodeFlags: ["--cpu-prof", `--cpu-prof-dir=${folder}`, `--cpu-prof-name=${file}`] });
    console.log(resolve(folder, file));
  }
}

function readFlags(): Flags {
  const names = contests(1).map(({ name }) => name);
  const numberThat = (fits: (value: number) => boolean, rule: string) => (text: string) => {
    if (Number(text) > 0 && fits(Number(text))) return Number(text);
    throw new InvalidArgumentError(rule);
  };
  return new Command("npm run bench --")
    .description("Measures jobq beside its peers, and prints a Markdown table. TMPDIR chooses the disk.")
    .option("--only <names...>", "only these rows; mail stands for mail-1, mail-8 and so on")
    .option("--rounds <n>", "turns for each side", numberThat(Number.isInteger, "Give a whole number, 1 or more."), 3)
    .option(
      "--scale <factor>",
      "multiplies the number of jobs",
      numberThat(Number.isFinite, "Give a number over 0."),
      1,
    )
    .option("--profile <folder>", "in place of the table, write a CPU profile of jobq's side of each row")
    .addHelpText("after", `\nRows:\n  ${names.join("\n  ")}`)
    .parse()
    .opts<Flags>();
}

function choose(all: Contest[], only: string[] | undefined): Contest[] {
  const goesBy = ({ name }: Contest, word: string): boolean => `${name}-`.startsWith(`${word}-`);
  const unknown = only?.find((word) => !all.some((contest) => goesBy(contest, word)));
  if (unknown !== undefined) throw new Error(`no row is named "${unknown}". --help lists them`);
  const chosen = all.filter((contest) => only?.some((word) => goesBy(contest, word)) ?? true);
  const missing = new Set(chosen.flatMap(({ needs = [] }) => needs).filter((program) => !findProgram(program)));
  if (missing.size > 0) {
    const cure = "Debian's packages are postfix, redis-server and postgresql. Or choose other rows with --only";
    throw new Error(`cannot find ${[...missing].join(", ")}. ${cure}`);
  }
  return chosen;
}

/** Fails the trial under way, which then stops its servers and deletes its files. */
function stopOnSignals(): AbortSignal {
  const stop = new AbortController();
  for (const name of ["SIGINT", "SIGTERM"]) process.on(name, () => stop.abort());
  return stop.signal;
}

main().catch((error: Error) => {
  console.error(`bench: ${error.message}`);
  process.exitCode = 1;
});
