// A mistake in one setting stops only what uses that setting. So the reader goes on past a mistake, leaves the setting
// out, and records a fault. Code that uses a setting calls `faultOf` first, because a wrong setting must not be
// mistaken for one that is not set. Nothing is thrown, because `sendmail` must go on taking mail.
import { taskKey } from "../model/task-name.js";
import { isJobqError, SettingsError } from "../util/errors.js";

/** The key of a fault in a file that cannot be parsed, and so may have set anything. */
export const EVERY_SETTING = "*";
/** The key of a fault in one line of `.env`. */
export const VARIABLES = ".env";

export interface SettingsFault {
  /** A key at the top level of config.json, or one of the two above. */
  readonly key: string;
  /** The entries that are wrong, such as some tasks of `tasks`. If this is absent, any entry may be wrong. */
  readonly names?: readonly string[];
  readonly error: SettingsError;
}

/** Returns the result of `read`. If `read` finds these settings wrong, the guard either throws or returns undefined. */
export type Guard = <Value>(about: Omit<SettingsFault, "error">, read: () => Value) => Value | undefined;

export const throwFaults: Guard = (_, read) => read();

/** Adds to `faults` what is wrong in the file at `path`. */
export function recordFaults(faults: SettingsFault[], path: string): Guard {
  return (about, read) => {
    try {
      return read();
    } catch (error) {
      if (!isJobqError(error, "BAD_INPUT")) throw error;
      const advice = error.advice ?? "Correct it. Until then, whatever uses that setting waits.";
      faults.push({ ...about, error: new SettingsError(`${path}: ${error.message}`, advice) });
      return undefined;
    }
  };
}

/** Why the setting `key` cannot be used. With `name`, it asks about that entry of the setting, such as one task. */
export function faultOf(
  { faults }: { readonly faults: readonly SettingsFault[] },
  key: string,
  name?: string | RegExp,
): SettingsError | undefined {
  const isAskedAbout = (wrong: string): boolean =>
    typeof name === "string" ? taskKey(wrong) === taskKey(name) : name?.test(wrong) === true;
  return faults.find((fault) => [key, EVERY_SETTING].includes(fault.key) && (fault.names?.some(isAskedAbout) ?? true))
    ?.error;
}
