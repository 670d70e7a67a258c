import { accessSync, closeSync, constants, existsSync, openSync, readSync, statSync } from "node:fs";
import { basename, delimiter, dirname, resolve } from "node:path";
import { SettingsError } from "../../model/errors.js";
import { shellWord } from "../../util/text.js";
import { USUAL_FOLDERS } from "../process/environment.js";

/** Linux reads no more of a `#!` line than this. */
const LONGEST_SHEBANG = 256;

/** The first word of a command. The system says only "not found" for most of its faults; this finds the real one. */
export class Program {
  constructor(
    private readonly name: string,
    private readonly home: string,
    private readonly searchPath: string,
  ) {}

  /** Throws as `locate` does. */
  describe(): string {
    const path = this.locate();
    const anywhere = this.name.includes("/") || USUAL_FOLDERS.includes(dirname(path));
    return anywhere ? `runs ${path}` : `runs ${path}, found on this shell's PATH; for cron, give the full path`;
  }

  /** Its full path. Throws a SettingsError if it could not run. */
  locate(): string {
    const path = this.#find(this.name);
    if (path === undefined) throw this.#notFound();
    this.#checkInterpreter(path);
    return path;
  }

  /** For a refusal that `locate` cannot explain, given the shell's words. */
  refused(complaint: string): SettingsError {
    const why = complaint.trim().split(": ").at(-1);
    return this.#fault(`the system refused it (${why})`, "Check that it is a program built for this machine.");
  }

  #find(name: string): string | undefined {
    const folders = name.includes("/") ? ["."] : this.searchPath.split(delimiter);
    return folders.map((folder) => resolve(this.home, folder, name)).find(isExecutable);
  }

  #notFound(): SettingsError {
    const path = resolve(this.home, this.name);
    const isPath = this.name.includes("/");
    if (existsSync(path)) {
      if (!isPath) return this.#fault("it is not on the PATH", `Write it as "./${this.name}" in config.json.`);
      if (statSync(path).isDirectory()) return this.#fault(`${path} is a folder`, "Name a program in config.json.");
      return this.#fault(`${path} is not executable`, `Run: chmod +x ${shellWord(path)}`);
    }
    const advice = /\s/.test(this.name)
      ? 'No shell splits the command: give each argument on its own, as in ["./report.sh", "--pdf"].'
      : "Correct the command in config.json. A relative path starts from the home.";
    return this.#fault(isPath ? `${path} does not exist` : `it is not on the PATH (${this.searchPath})`, advice);
  }

  #checkInterpreter(path: string): void {
    const line = /^#!([^\n]*)/.exec(headOf(path))?.[1];
    if (line === undefined) return;
    if (line.endsWith("\r")) {
      throw this.#fault("it has Windows line endings", `Save ${path} with Unix (LF) line endings.`);
    }
    const [first = "", second = ""] = line.trim().split(/\s+/);
    const interpreter = basename(first) === "env" && /^\w[^=]*$/.test(second) ? second : first;
    if (this.#find(interpreter) === undefined) {
      throw this.#fault(`its interpreter, ${interpreter}, was not found`, `Install it, or correct line 1 of ${path}.`);
    }
  }

  #fault(why: string, advice: string): SettingsError {
    return new SettingsError(`cannot start ${this.name}: ${why}`, advice);
  }
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Empty for a program that may be run but not read. */
function headOf(path: string): string {
  const head = Buffer.alloc(LONGEST_SHEBANG);
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, "r");
    return head.toString("utf8", 0, readSync(descriptor, head));
  } catch {
    return "";
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
