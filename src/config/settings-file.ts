// Reads one settings file, and decides whether its owner and mode can be trusted.
import { accessSync, constants, fstatSync, openSync, readSync, type Stats } from "node:fs";
import { MEGABYTE, megabytes } from "../model/limits.js";
import type { Variables } from "../model/task.js";
import { isJobqError, SettingsError, StorageError, systemCode } from "../util/errors.js";
import { onPossiblePipe, using } from "../util/files.js";
import { decodeText } from "../util/text.js";
import { parseEnvFile } from "./env-file.js";
import { EVERY_SETTING, type Guard, throwFaults } from "./faults.js";

const MAX_SETTINGS_BYTES = 4 * MEGABYTE;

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

export function isUnreadable(path: string): boolean {
  try {
    accessSync(path, constants.R_OK);
    return false;
  } catch (error) {
    return systemCode(error) === "EACCES";
  }
}

export function readSettingsFile<T>(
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

export function checkTrust(path: string, { uid, mode }: Stats): SettingsError | undefined {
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
