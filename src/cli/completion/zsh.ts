import type { Command } from "commander";
import { shellWord } from "../../util/text.js";
import { type Flag, type Outline, outlineOf, type Values } from "./outline.js";

/** Works both when it is sourced and when it is saved as `_jobq` in a folder on the fpath. */
export function completionScript(program: Command): string {
  const { flags, commands } = outlineOf(program);
  return `#compdef jobq
_jobq() {
  local curcontext=$curcontext state state_descr line
  local -A opt_args
  local -a names=(
${commands.map(({ name, description }) => `    ${shellWord(`${name}:${description}`)}`).join("\n")}
  )
  _arguments -C ${continued([...flags.map(specOf), "1:command:->command", "*::argument:->argument"], 4)} && return
  case $state:$words[1] in
    command:*) _describe command names ;;
${commands.map(caseOf).join("\n")}
  esac
}
if [[ $funcstack[1] == _jobq ]]; then _jobq "$@"; else compdef _jobq jobq; fi`;
}

function caseOf({ name, flags, words }: Outline): string {
  const specs = [...flags.map(specOf), `*:argument:(${words.join(" ")})`];
  return `    argument:${name}) _arguments ${continued(specs, 6)} ;;`;
}

/** The star lets a flag be offered again, as --to and --attach must be. */
function specOf({ name, description, values }: Flag): string {
  const help = `[${description.replace(/[[\]:\\]/g, "\\$&")}]`;
  return values ? `*${name}=${help}:${name.slice(2)}:${offer(values)}` : `${name}${help}`;
}

function offer(values: Values): string {
  if (typeof values === "string") return values === "files" ? "_files" : "_files -/";
  return values.length > 0 ? `(${values.join(" ")})` : " ";
}

function continued(specs: string[], indent: number): string {
  return specs.map((spec) => `\\\n${" ".repeat(indent)}${shellWord(spec)}`).join(" ");
}
