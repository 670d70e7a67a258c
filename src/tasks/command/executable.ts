import { constants, existsSync, openSync, readSync, statSync } from "node:fs";
import { basename, delimiter, dirname, resolve } from "node:path";
import { SettingsError, unlessThrows } from "../../util/errors.js";
import { hasRights, using } from "../../util/files.js";
import { shellWord } from "../../util/text.js";
import { FALLBACK_PATH } from "../process/environment.js";

/** Linux reads no more of a `#!` line than this. */
const MAX_SHEBANG_BYTES = 256;

/** The file that a command runs. Most failures to start are reported as "not found"; this finds the real cause. */
export class Executable {
  constructor(
    private readonly name: string,
    private readonly cwd: string,
    private readonly searchPath: string,
  ) {}

  /** For the doctor: which file would run. Throws a SettingsError if none could. */
  describe(): string {
    const path = this.locate();
    // Every task has jobq itself on its PATH.
    const cronFindsIt = this.name.includes("/") || this.name === "jobq" || FALLBACK_PATH.includes(dirname(path));
    return cronFindsIt ? `runs ${path}` : `runs ${path}, found on this shell's PATH; for cron, give the full path`;
  }

  /** The executable's full path. Throws a SettingsError if the file could not be run. */
  locate(): string {
    const path = this.#find(this.name);
    if (path === undefined) throw this.#notFound();
    this.#checkInterpreter(path);
    return path;
  }

  /** The error for a failed start that `locate` cannot explain, made from what the shell printed. */
  startError(shellOutput: string): SettingsError {
    const why = shellOutput.trim().split(": ").at(-1);
    return this.#error(`the system refused it (${why})`, "Check that it is a program built for this machine.");
  }

  #find(name: string): string | undefined {
    const folders = name.includes("/") ? ["."] : this.searchPath.split(delimiter);
    return folders.map((folder) => resolve(this.cwd, folder, name)).find(isExecutable);
  }

  #notFound(): SettingsError {
    const path = resolve(this.cwd, this.name);
    const isPath = this.name.includes("/");
    if (existsSync(path)) {
      if (!isPath) return this.#error("it is not on the PATH", `Write it as "./${this.name}" in config.json.`);
      if (statSync(path).isDirectory()) return this.#error(`${path} is a folder`, "Name a program in config.json.");
      return this.#error(`${path} is not executable`, `Run: chmod +x ${shellWord(path)}`);
    }
    const advice = /\s/.test(this.name)
      ? 'No shell splits the command: give each argument on its own, as in ["./report.sh", "--pdf"].'
      : 'Correct the command in config.json. A relative path starts from "cwd", or else from the home.';
    return this.#error(isPath ? `${path} does not exist` : `it is not on the PATH (${this.searchPath})`, advice);
  }

  #checkInterpreter(path: string): void {
    const line = /^#!([^\n]*)/.exec(readFirstBytes(path))?.[1];
    if (line === undefined) return;
    if (line.endsWith("\r")) {
      throw this.#error("it has Windows line endings", `Save ${path} with Unix (LF) line endings.`);
    }
    const [first = "", second = ""] = line.trim().split(/\s+/);
    const interpreter = basename(first) === "env" && /^\w[^=]*$/.test(second) ? second : first;
    if (this.#find(interpreter) === undefined) {
      throw this.#error(`its interpreter, ${interpreter}, was not found`, `Install it, or correct line 1 of ${path}.`);
    }
  }

  #error(why: string, advice: string): SettingsError {
    return new SettingsError(`cannot start ${this.name}: ${why}`, advice);
  }
}

function isExecutable(path: string): boolean {
  return hasRights(path, constants.X_OK) && statSync(path, { throwIfNoEntry: false })?.isFile() === true;
}

/** Returns "" for a file that has execute permission but not read permission. */
function readFirstBytes(path: string): string {
  const head = Buffer.alloc(MAX_SHEBANG_BYTES);
  const length = unlessThrows(() => using(openSync(path, "r"), (file) => readSync(file, head)));
  return head.toString("utf8", 0, length ?? 0);
}
