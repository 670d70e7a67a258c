import { accessSync, constants, fstatSync, openSync, readSync, type Stats } from "node:fs";
import { join } from "node:path";
import { repeatedKeys } from "../codec/json/scan.js";
import { parseJson, withoutComments } from "../codec/json/syntax.js";
import { BUILT_IN_CONNECTIONS, descriptorOf } from "../drivers/registry.js";
import type { ConnectionConfig } from "../model/driver.js";
import { DEFAULT_QUEUE } from "../model/job.js";
import { MEGABYTE, megabytes } from "../model/limits.js";
import type { Variables } from "../model/task.js";
import { DAY, MINUTE } from "../util/duration.js";
import { InputError, isJobqError, SettingsError, StorageError, systemCode, UsageError } from "../util/errors.js";
import { onPossiblePipe, using } from "../util/files.js";
import { nearestOrAll } from "../util/nearest.js";
import { secretSetting, userPath } from "../util/setting.js";
import { decodeText } from "../util/text.js";
import { parseEnvFile } from "./env-file.js";
import {
  EVERY_SETTING,
  faultOf,
  type Guard,
  recordFaults,
  type SettingsFault,
  throwFaults,
  VARIABLES,
} from "./faults.js";
import { type Config, checkConfig, checkConnection } from "./schema.js";

/** The command's flags or the library's options. They take precedence over the environment. */
export interface Overrides {
  readonly home?: string;
  readonly file?: string;
  readonly connection?: string;
  /** Added to those of config.json. */
  readonly connections?: Readonly<Record<string, object>>;
  /** A settings file that this user may not read counts as absent. It suits a process that only adds jobs. */
  readonly skipPrivateSettings?: boolean;
}

export interface Settings extends Omit<Config, "default" | "keepHistory"> {
  readonly overrides: Overrides;
  /** When the files were read, in Unix milliseconds. */
  readonly readAt: number;
  readonly home: string;
  readonly configPath: string;
  /** As plain JSON, for the parts that must be read digit for digit. */
  readonly configText: string;
  readonly envPath: string;
  /** `.env` overlaid with the environment. They also name the chosen queue, so a task that adds jobs uses it too. */
  readonly variables: Variables;
  /** Only what `.env` says, which is all that cron will see. */
  readonly saved: Variables;
  readonly defaultConnection: string;
  /** The queue file, when one was named. */
  readonly file: string | undefined;
  /** The connection and queue file that are taken when no flag or option names one. */
  readonly usual: { readonly connection: string; readonly file: string | undefined };
  readonly keepHistory: number;
  /** What is wrong in config.json and `.env`, and was left out. */
  readonly faults: readonly SettingsFault[];
  /** The settings files that `skipPrivateSettings` has left unread. */
  readonly skipped: readonly string[];
  /** Set when another user could have written config.json, so the programs that it names must not be run. */
  readonly untrustedConfigError: SettingsError | undefined;
}

const MAX_SETTINGS_BYTES = 4 * MEGABYTE;
/** As in `schedules.NAME.cron`. What lies deeper is data for a job. */
const CONFIG_LEVELS = 3;
const DEFAULT_HISTORY = 30 * DAY;
/** While `keepHistory` or `keepMail` is wrong, nothing is old enough to be deleted. */
const WHOLE_HISTORY = 50 * 365 * DAY;

export function homeOf({ home }: Pick<Overrides, "home">): string {
  return userPath("", home || process.env.JOBQ_HOME || "~/.jobq");
}

/** Throws only if the settings leave no way to tell which queue is meant. */
export function loadSettings(overrides: Overrides): Settings {
  // An empty value comes from an unset shell variable, and must not fall back to some other queue.
  const empty = (["home", "file", "connection"] as const).find((name) => overrides[name] === "");
  if (empty) throw new UsageError(`the ${empty} that was given is empty`);
  if (overrides.file && overrides.connection && overrides.connection !== "file") {
    throw new UsageError(
      `a queue file and the connection "${overrides.connection}" were both given`,
      "Give one of them.",
    );
  }
  const readAt = Date.now();
  const home = homeOf(overrides);
  const configPath = join(home, "config.json");
  const envPath = join(home, ".env");
  const skipped = overrides.skipPrivateSettings ? [envPath, configPath].filter(isPrivate) : [];
  const faults: SettingsFault[] = [];
  const [inEnv, inConfig] = [recordFaults(faults, envPath), recordFaults(faults, configPath)];
  const envFile = skipped.includes(envPath)
    ? undefined
    : readSettingsFile(envPath, inEnv, (text) => parseEnvFile(text, inEnv));
  const saved = envFile?.content ?? {};
  const configFile = skipped.includes(configPath) ? undefined : readSettingsFile(configPath, inConfig, parseConfig);
  const { text: configText = "", json = {} } = configFile?.content ?? {};
  const { default: named = "file", ...config } = checkConfig(
    json,
    inConfig,
    repeatedKeys(configText.trim(), CONFIG_LEVELS),
  );
  const { connections } = overrides;
  const given = connections && inSettings("the options", () => checkConfig({ connections }, throwFaults).connections);

  const sources = [
    { connection: overrides.connection, file: overrides.file, base: "" },
    { connection: process.env.JOBQ_CONNECTION, file: process.env.JOBQ_FILE, base: "" },
    { connection: saved.JOBQ_CONNECTION, file: saved.JOBQ_FILE, base: home },
  ];
  const { chosen, file } = choiceAmong(sources);
  const usual = choiceAmong(sources.slice(1));
  // After a file that cannot be parsed, a recent run may still show which queue is meant. See `Connection`.
  const inEntries = { faults: faults.filter(({ key }) => key !== EVERY_SETTING) };
  const wrongChoice = faultOf(inEntries, VARIABLES, /^JOBQ_(FILE|CONNECTION)$/) ?? faultOf(inEntries, "default");
  if (wrongChoice && !chosen) throw wrongChoice;
  return {
    ...config,
    overrides,
    readAt,
    home,
    configPath,
    configText,
    envPath,
    faults,
    skipped,
    saved,
    variables: {
      ...saved,
      ...process.env,
      ...(chosen && { JOBQ_CONNECTION: chosen }),
      ...(file && { JOBQ_FILE: file }),
    },
    defaultConnection: chosen ?? named,
    file,
    usual: { connection: usual.chosen ?? named, file: usual.file },
    keepHistory:
      (faultOf({ faults }, "keepHistory") ?? faultOf({ faults }, "keepMail"))
        ? WHOLE_HISTORY
        : // A kept mail is found through the history.
          (config.keepHistory ?? Math.max(DEFAULT_HISTORY, config.keepMail ?? 0)),
    connections: new Map([...config.connections, ...(given ?? [])]),
    untrustedConfigError: configFile && checkTrust(configPath, configFile.stats),
  };
}

function parseConfig(written: string): { text: string; json: unknown } {
  const text = withoutComments(written);
  return { text, json: text.trim() === "" ? {} : parseJson(text) };
}

/** The first source that names a connection or a file chooses the connection. */
function choiceAmong(sources: readonly { connection?: string; file?: string; base: string }[]): {
  chosen?: string;
  file?: string;
} {
  const choice = sources.find(({ connection, file }) => connection || file);
  const named = sources.find(({ file }) => file);
  return { chosen: choice && (choice.connection || "file"), file: named?.file && userPath(named.base, named.file) };
}

/** A variable of the home that may be given as NAME_FILE. A wrong line in `.env` throws, and never reads as unset. */
export function secretOf(settings: Settings, name: string): string | undefined {
  const value = secretSetting(settings.variables, name, settings.home);
  const fault = value === undefined && faultOf(settings, VARIABLES, new RegExp(`^${name}(_FILE)?$`, "i"));
  if (fault) throw fault;
  return value;
}

export function readEnvFile(path: string): Variables {
  return inSettings(path, () => readSettingsFile(path, throwFaults, parseEnvFile))?.content ?? {};
}

/** Runs `read`, and reports what it finds wrong as a fault in the settings at `place`. */
export function inSettings<T>(place: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (!isJobqError(error, "BAD_INPUT")) throw error;
    throw new SettingsError(
      `${place}: ${error.message}`,
      `No job was touched. ${error.advice ?? "Correct it, then try again."}`,
    );
  }
}

function isPrivate(path: string): boolean {
  try {
    accessSync(path, constants.R_OK);
    return false;
  } catch (error) {
    return systemCode(error) === "EACCES";
  }
}

function readSettingsFile<T>(
  path: string,
  guard: Guard,
  parse: (text: string) => T,
): { content?: T; stats: Stats } | undefined {
  try {
    // Secret managers serve settings through a pipe.
    const { bytes, stats } = onPossiblePipe(() => using(openSync(path, "r"), (file) => readWithStats(file, path)));
    return { content: guard({ key: EVERY_SETTING }, () => parse(decodeText(bytes))), stats };
  } catch (error) {
    const code = systemCode(error);
    if (code === "ENOENT") return undefined;
    if (code === undefined) throw error;
    throw new StorageError(
      `cannot read ${path}: ${code === "EACCES" ? "permission denied" : code}`,
      "No job was touched. Check that the home is a folder of this user's.",
    );
  }
}

/** Both come from one descriptor, so the owner and mode are those of the file that was read. */
function readWithStats(file: number, path: string): { bytes: Buffer; stats: Stats } {
  const chunks: Buffer[] = [];
  // The bytes are counted as they are read, since a pipe or a device has no size to ask for.
  for (let size = 0; size <= MAX_SETTINGS_BYTES; ) {
    const chunk = Buffer.allocUnsafe(64 * 1024);
    const length = readSync(file, chunk);
    if (length === 0) return { bytes: Buffer.concat(chunks), stats: fstatSync(file) };
    chunks.push(chunk.subarray(0, length));
    size += length;
  }
  throw new SettingsError(
    `${path} is larger than the limit of ${megabytes(MAX_SETTINGS_BYTES)}`,
    "No job was touched. Check that nothing else was saved under that name.",
  );
}

function checkTrust(path: string, { uid, mode }: Stats): SettingsError | undefined {
  if (uid !== 0 && uid !== (process.getuid?.() ?? uid)) {
    return new SettingsError(
      `${path} belongs to another user, so the programs that it names are not run`,
      "Run jobq as that user.",
    );
  }
  if ((mode & 0o002) === 0) return undefined;
  return new SettingsError(
    `any user can write to ${path}, so the programs that it names are not run`,
    `Run: chmod o-w ${path}`,
  );
}

/** A connection's settings, with variables and defaults filled in. A file connection gets an absolute `path`. */
export function connectionConfig(settings: Settings, name: string): ConnectionConfig {
  const { home, keepHistory, configPath } = settings;
  const declared = settings.connections.get(name);
  const fault = declared ? undefined : faultOf(settings, "connections", name);
  // A queue file that is named needs no settings, and `Connection` judges one that they may not have meant.
  if (fault && !(name === "file" && (settings.file || faultOf(settings, EVERY_SETTING)))) throw fault;
  if (declared === undefined && !BUILT_IN_CONNECTIONS.includes(name)) {
    throw new SettingsError(
      `there is no connection "${name}"; ${nearestOrAll(name, [...new Set([...settings.connections.keys(), ...BUILT_IN_CONNECTIONS])])}`,
      `No job was touched. Connections are declared in ${configPath}`,
    );
  }
  const options: { driver: string; queue?: string; retryAfter?: number; path?: string } = declared
    ? inSettings(configPath, () => checkConnection(withVariables(declared, settings, name), name))
    : { driver: name };
  const config = { queue: DEFAULT_QUEUE, retryAfter: MINUTE, ...options, name, home, keepHistory };
  const defaultPath = descriptorOf(options.driver)?.defaultPath;
  if (defaultPath === undefined) return config;
  return { ...config, path: (name === "file" && settings.file) || userPath(home, options.path ?? defaultPath) };
}

function withVariables(connection: Record<string, unknown>, settings: Settings, name: string): Record<string, unknown> {
  const fill = (text: string): string =>
    text.replace(/\$\{(\w+)\}/g, (_, variable: string) => {
      const value = secretOf(settings, variable);
      if (typeof value === "string") return value;
      throw new InputError(
        `connections.${name} uses \${${variable}}, which is not set`,
        "Set it in the home's .env, where cron finds it too.",
      );
    });
  return Object.fromEntries(
    Object.entries(connection).map(([key, value]) => [key, typeof value === "string" ? fill(value) : value]),
  );
}
