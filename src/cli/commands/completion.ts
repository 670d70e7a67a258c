import { Argument, type Command, type Option } from "commander";
import { JOB_STATES } from "../../model/job.js";
import { shellWord } from "../../util/text.js";
import { print } from "../output/streams.js";

const EXAMPLES = `
Examples:
  eval "$(jobq completion bash)"   # in ~/.bashrc
  eval "$(jobq completion zsh)"    # in ~/.zshrc, after compinit`;

/** What completion offers as a flag's value. An empty list offers nothing. */
type Values = "files" | "folders" | readonly string[];

interface Flag {
  readonly name: string;
  readonly description: string;
  /** Undefined for a flag that takes no value. */
  readonly values?: Values;
}

/** A command as completion needs it. It is read from the command's definition, so the two cannot drift apart. */
interface Outline {
  readonly name: string;
  readonly description: string;
  readonly flags: Flag[];
  /** The choices for its argument. */
  readonly words: readonly string[];
  readonly commands: Outline[];
}

const BY_PLACEHOLDER: Record<string, Values> = { file: "files", path: "files", dir: "folders", states: JOB_STATES };

export function completionCommand(program: Command): void {
  program
    .command("completion")
    .description("print the script that completes jobq's commands and flags in a shell")
    .addArgument(new Argument("<shell>", "the shell").choices(["bash", "zsh"]))
    .addHelpText("after", EXAMPLES)
    .action((shell: "bash" | "zsh") => print((shell === "bash" ? bashScript : zshScript)(outlineOf(program))));
}

function outlineOf(command: Command): Outline {
  const help = command.createHelp();
  return {
    name: command.name(),
    description: command.description(),
    flags: help.visibleOptions(command).map(flagOf),
    words: command.registeredArguments.flatMap(({ argChoices }) => argChoices ?? []),
    commands: help.visibleCommands(command).map(outlineOf),
  };
}

function flagOf({ long, flags, description, required, argChoices }: Option): Flag {
  const placeholder = /<(\w+)>/.exec(flags)?.[1] ?? "";
  const values = required ? (argChoices ?? BY_PLACEHOLDER[placeholder] ?? []) : undefined;
  return { name: long ?? flags, description, values };
}

/** Does not need the bash-completion package. */
function bashScript(top: Outline): string {
  const takingValues = top.flags.filter(({ values }) => values).map(({ name }) => name);
  return `_jobq() {
  local word=\${COMP_WORDS[COMP_CWORD]} before=\${COMP_WORDS[COMP_CWORD - 1]} command= at
  # Bash splits --flag=value into three words.
  if [[ $word == = ]]; then word=; elif [[ $before == = ]]; then before=\${COMP_WORDS[COMP_CWORD - 2]}; fi
  for ((at = 1; at < COMP_CWORD; at++)); do
    case \${COMP_WORDS[at]} in
      ${takingValues.join("|")}) [[ \${COMP_WORDS[at + 1]} == = ]] && at=$((at + 1)); at=$((at + 1)) ;;
      -*) ;;
      *) command=\${COMP_WORDS[at]}; break ;;
    esac
  done
  COMPREPLY=()
  case $command:$before in
${[...bashCases("", top), ...top.commands.flatMap((command) => bashCases(command.name, command))].join("\n")}
  esac
}
_jobq_words() { COMPREPLY=($(compgen -W "$1" -- "$word")); }
_jobq_paths() {
  local path
  compopt -o filenames 2>/dev/null
  while IFS= read -r path; do COMPREPLY+=("$path"); done < <(compgen "$1" -- "$word")
}
complete -F _jobq jobq`;
}

function bashCases(name: string, { flags, words, commands }: Outline): string[] {
  const everything = [...commands.map((command) => command.name), ...words, ...flags.map((flag) => flag.name)];
  return [
    ...flags.flatMap((flag) => (flag.values ? [`    ${name}:${flag.name}) ${bashOffer(flag.values)} ;;`] : [])),
    `    ${name}:*) ${bashOffer(everything)} ;;`,
  ];
}

function bashOffer(values: Values): string {
  if (typeof values === "string") return `_jobq_paths ${values === "files" ? "-f" : "-d"}`;
  return values.length > 0 ? `_jobq_words '${values.join(" ")}'` : ":";
}

/** Works both when it is sourced and when it is saved as `_jobq` in a folder on the fpath. */
function zshScript({ flags, commands }: Outline): string {
  return `#compdef jobq
_jobq() {
  local curcontext=$curcontext state state_descr line
  local -A opt_args
  local -a names=(
${commands.map(({ name, description }) => `    ${shellWord(`${name}:${description}`)}`).join("\n")}
  )
  _arguments -C ${continued([...flags.map(zshSpec), "1:command:->command", "*::argument:->argument"], 4)} && return
  case $state:$words[1] in
    command:*) _describe command names ;;
${commands.map(zshCase).join("\n")}
  esac
}
if [[ $funcstack[1] == _jobq ]]; then _jobq "$@"; else compdef _jobq jobq; fi`;
}

function zshCase({ name, flags, words }: Outline): string {
  const specs = [...flags.map(zshSpec), `*:argument:(${words.join(" ")})`];
  return `    argument:${name}) _arguments ${continued(specs, 6)} ;;`;
}

/** The star lets a flag be offered again, as --to and --attach must be. */
function zshSpec({ name, description, values }: Flag): string {
  const help = `[${description.replace(/[[\]:\\]/g, "\\$&")}]`;
  return values ? `*${name}=${help}:${name.slice(2)}:${zshOffer(values)}` : `${name}${help}`;
}

function zshOffer(values: Values): string {
  if (typeof values === "string") return values === "files" ? "_files" : "_files -/";
  return values.length > 0 ? `(${values.join(" ")})` : " ";
}

function continued(specs: string[], indent: number): string {
  return specs.map((spec) => `\\\n${" ".repeat(indent)}${shellWord(spec)}`).join(" ");
}
