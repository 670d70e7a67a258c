import { isTerminal } from "./streams.js";

export type Colour = "green" | "yellow" | "red" | "cyan" | "dim" | "bold";
export type Paint = (colour: Colour | undefined, text: string) => string;

/** The colour of each job state, and of each outcome of an attempt. */
export const COLOUR_OF: Record<string, Colour | undefined> = {
  done: "green",
  running: "cyan",
  delayed: "yellow",
  retried: "yellow",
  lost: "yellow",
  failed: "red",
};

/** Colours text for stdout: only on a terminal, and never with NO_COLOR. */
export async function painter(): Promise<Paint> {
  if (process.env.NO_COLOR || process.env.TERM === "dumb" || !isTerminal("stdout")) return (_, text) => text;
  const { Chalk } = await import("chalk");
  const chalk = new Chalk({ level: 1 });
  return (colour, text) => (colour ? chalk[colour](text) : text);
}
