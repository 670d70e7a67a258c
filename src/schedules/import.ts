// Turns a crontab into settings that do the same work. It follows crontab(5), and changes nothing.

import { homedir, userInfo } from "node:os";
import { basename } from "node:path";
import type { Settings } from "../config/settings.js";
import { readCrontab } from "../cron/crontab.js";
import { addressesOfLocal } from "../mail/index.js";
import type { Command } from "../model/task.js";
import { isJobqError, unlessThrows } from "../util/errors.js";
import { decodeText, printable, shellWord } from "../util/text.js";
import { timesOf } from "./expression.js";

export interface CrontabLine {
  /** Counted from 1. */
  readonly number: number;
  readonly text: string;
}

export interface CrontabImport {
  /** A whole config.json, with the crontab's comments. */
  readonly settings: string;
  /** The lines that have become schedules. Until they are deleted from the crontab, their work runs twice. */
  readonly converted: readonly (CrontabLine & { readonly schedule: string })[];
  /** The lines that have to stay in the crontab. jobq's own is not among them. */
  readonly notConverted: readonly (CrontabLine & { readonly reason: string })[];
  /** What will differ from cron, or is left for the user to do. */
  readonly remarks: readonly string[];
}

const VARIABLE = /^(?![\d*@-])(["']?)([^\s=]+)\1\s*=\s*(["']?)(.*?)\3\s*$/s;
/** cronie takes a `-` in front to mean that the run is not logged. */
const ENTRY = /^-?(@\S+|\S+(?:[ \t]+\S+){4})[ \t]+(\S.*)$/s;
const RUNS_QUEUE = /# jobq:[0-9a-f]{8}\s*$|(?<![\w.-])jobq(\.js)?['"]?(\s+--\w+[= ]\S+)*\s+run(\s|$)/;
const CHECKS_QUEUE = /(?<![\w.-])jobq(\.js)?['"]?\s+status\s/;
/** Variables that speak to cron itself, and that have no counterpart in a schedule. */
const NOT_CARRIED = ["MAILFROM", "CONTENT_TYPE", "CONTENT_TRANSFER_ENCODING", "RANDOM_DELAY"];

/** With no `crontab`, it reads the user's own. */
export function importCrontab(settings: Settings, crontab: Uint8Array | string | undefined): CrontabImport {
  const given = crontab ?? Buffer.concat(readCrontab().flatMap((line) => [line, Buffer.from("\n")]));
  const lines = decodeText(typeof given === "string" ? Buffer.from(given) : given).split(/\r\n?|\n/);
  const converter = new Converter(settings);
  for (const [index, text] of lines.entries()) converter.read({ number: index + 1, text });
  return converter.result();
}

class Converter {
  readonly #settings: Settings;
  readonly #variables = new Map<string, string>();
  /** In lower case, as the names of their tasks are compared. */
  readonly #names: Set<string>;
  readonly #body: string[] = [];
  readonly #converted: CrontabImport["converted"][number][] = [];
  readonly #notConverted: CrontabImport["notConverted"][number][] = [];
  readonly #remarks = new Set<string>();
  /** Local users whom cron mails, and who have no alias. */
  readonly #unknownUsers = new Set<string>();
  #notifyTo: readonly string[] | undefined;
  #runsQueue = false;

  constructor(settings: Settings) {
    this.#settings = settings;
    this.#names = new Set([...settings.schedules.keys()].map((name) => name.toLowerCase()));
    this.#notifyTo = settings.notify?.to;
  }

  read(line: CrontabLine): void {
    const text = line.text.trimStart();
    const [, , name, , value = ""] = VARIABLE.exec(text) ?? [];
    if (text.startsWith("#")) this.#body.push(`//${printable(text.slice(1).replaceAll("\t", " "))}`.trimEnd());
    else if (name !== undefined) this.#set(name, value);
    else if (RUNS_QUEUE.test(text)) this.#runsQueue = true;
    else if (text !== "") {
      const [, times = "", command = ""] = ENTRY.exec(text) ?? [];
      const cron = times.split(/\s+/).join(" ");
      const reason = this.#whyNot(cron, command);
      if (reason === undefined) this.#converted.push({ ...line, schedule: this.#convert(cron, command) });
      else this.#notConverted.push({ ...line, reason });
    }
  }

  result(): CrontabImport {
    const cure = this.#notifyTo
      ? `That output goes to ${this.#notifyTo.join(", ")} instead, unless its schedule has a "mailTo".`
      : 'Give one as "notify": { "to": … }.';
    for (const name of this.#unknownUsers)
      this.#remarks.add(`cron mails the local user ${name}, who has no address here. ${cure}`);
    if (this.#converted.length > 0 && this.#settings.schedules.size > 0)
      this.#remarks.add('config.json has "schedules" already. Put these inside that block, beside the others.');
    if (this.#converted.length > 0 && !this.#runsQueue)
      this.#remarks.add('This crontab has no line that runs jobq. If nothing else does: "jobq cron --install".');
    const notify = { ...this.#settings.notify, to: this.#notifyTo && oneOrList(this.#notifyTo) };
    const lines = [
      ...(notify.to ? [`"notify": ${inline(notify)},`] : []),
      '"schedules": {',
      ...this.#body.map((line) => `  ${line}`),
      "}",
    ];
    return {
      settings: `{\n${lines.map((line) => `  ${line}\n`).join("")}}`,
      converted: this.#converted,
      notConverted: this.#notConverted,
      remarks: [...this.#remarks],
    };
  }

  #set(name: string, value: string): void {
    if (NOT_CARRIED.includes(name)) this.#remarks.add(`${name} has no counterpart in jobq, and is left out.`);
    else this.#variables.set(name, value);
  }

  #whyNot(cron: string, command: string): string | undefined {
    if (command === "") return "it is neither a variable, nor five fields and a command";
    if (cron.toLowerCase() === "@reboot") return "@reboot is not a time";
    if (CHECKS_QUEUE.test(command)) return "it watches jobq, and so must not depend on it";
    if (/^(root|www-data|nobody)\s/.test(command))
      return "it names a user, as a system crontab does, and jobq runs everything as one user";
    try {
      timesOf(cron, this.#variables.get("CRON_TZ") || undefined);
      return undefined;
    } catch (error) {
      if (!isJobqError(error)) throw error;
      return error.message;
    }
  }

  /** Returns the schedule's name. */
  #convert(cron: string, line: string): string {
    const { CRON_TZ, HOME, SHELL = "/bin/sh" } = Object.fromEntries(this.#variables);
    const script = asScript(line);
    const command: Command = SHELL === "/bin/sh" ? script : [SHELL, "-c", script];
    const env = [...this.#variables].filter(([name]) => !["MAILTO", "CRON_TZ"].includes(name) || line.includes(name));
    const fields = {
      cron,
      timezone: CRON_TZ || undefined,
      command,
      cwd: HOME || homedir(),
      env: env.length > 0 ? Object.fromEntries(env) : undefined,
      catchUp: false,
      ...this.#mailing(),
    };
    const name = this.#nameFor(script);
    this.#body.push(`"${name}": {`, ...membersOf(fields).map((member) => `  ${member},`), "},");
    return name;
  }

  /** cron mails a line's output to the latest MAILTO, or else to the crontab's user. An empty one is nobody. */
  #mailing(): { notify?: "output"; mailTo?: string | readonly string[] } {
    const given = this.#variables.get("MAILTO");
    if (given?.trim() === "") return {};
    if (given === undefined && this.#settings.notify?.to) return { notify: "output" };
    const names = given?.split(/[\s,]+/).filter(Boolean) ?? [unlessThrows(() => userInfo().username) ?? "root"];
    const to = [...new Set(names.flatMap((name) => this.#addressesOf(name)))];
    if (to.length === 0) return { notify: "output" };
    this.#notifyTo ??= to;
    return { notify: "output", mailTo: to.join() === this.#notifyTo.join() ? undefined : oneOrList(to) };
  }

  #addressesOf(name: string): readonly string[] {
    const { configPath, aliases: targets } = this.#settings;
    const addresses = name.includes("@") ? [name] : addressesOfLocal(name, { configPath, targets });
    if (addresses.length === 0) this.#unknownUsers.add(name);
    return addresses;
  }

  /** After the script that the line runs, or else its first program. */
  #nameFor(script: string): string {
    const words = script.replace(/^(printf .*? \| \( |cd \S+\s*(&&|;)\s*|\w+=\S*\s+)+/s, "").split(/[\s;|&<>()'"]+/);
    const program = words.find((word) => /\.(sh|py|php|rb|pl|[cm]?js)$/.test(word)) ?? words.find(Boolean) ?? "";
    const stem = /\w[\w-]{0,39}/.exec(basename(program))?.[0] ?? "job";
    let name = stem;
    for (let count = 2; this.#names.has(name.toLowerCase()); count++) name = `${stem}-${count}`;
    this.#names.add(name.toLowerCase());
    return name;
  }
}

/** In a crontab, a bare `%` ends the command. What follows is its input, in which each further `%` ends a line. */
function asScript(line: string): string {
  const marked = line.replace(/\\.|%/gs, (match) => (match === "%" ? "\n" : match === "\\%" ? "%" : match));
  const [command = "", ...input] = marked.split("\n");
  if (input.at(-1) === "") input.pop();
  if (input.length === 0) return command.replace(/(?<!\\)\s+$/, "");
  // The line break keeps a comment in the command from hiding the bracket.
  return `printf '%s\\n' ${input.map(shellWord).join(" ")} | ( ${command}${command.includes("#") ? "\n" : ""})`;
}

function oneOrList(addresses: readonly string[]): string | readonly string[] {
  return addresses.length === 1 ? (addresses[0] as string) : addresses;
}

function membersOf(fields: object): string[] {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  return given.map(([name, value]) => `${JSON.stringify(name)}: ${inline(value)}`);
}

/** JSON on one line, spaced as a person would write it. */
function inline(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(inline).join(", ")}]`;
  return typeof value === "object" && value ? `{ ${membersOf(value).join(", ")} }` : JSON.stringify(value);
}
