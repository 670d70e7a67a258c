// What a watching run checks before it takes new settings in place of those that work.
import { existsSync, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { accountsFolder } from "../../config/accounts.js";
import { readEnvFile, type Settings } from "../../config/settings.js";
import { checkMailSource, type MailSource } from "../../mail/index.js";
import { SettingsError } from "../../model/errors.js";
import { unlessThrows } from "../../util/errors.js";
import { statOf } from "./stamp.js";

/** Every file from which the tasks were made. */
export function filesOf({ home, configPath, envPath, tasks }: Settings): string[] {
  const modules = [...tasks.values()].flatMap(({ module }) => (module ? resolve(home, module) : []));
  return [configPath, envPath, ...accountFiles(home), ...modules];
}

/** The files that have something in them. */
export function filledFiles(settings: Settings): string[] {
  return filesOf(settings).filter((path) => statOf(path)?.size);
}

/** A shell's `>` leaves a file empty until its command has finished, and an empty config.json would be valid. */
export function checkNoneEmptied(filled: readonly string[]): void {
  const emptied = filled.find((path) => statOf(path)?.size === 0);
  if (emptied) throw new SettingsError(`${emptied} is empty`, "Write it again, or delete it.");
}

/** Why each file of mail settings could not be used, by its path. Those that could have no error. */
export function mailFaults({ home, envPath, variables }: Settings): Map<string, unknown> {
  const faultOf = (source: () => MailSource): unknown => {
    try {
      checkMailSource(source());
      return undefined;
    } catch (error) {
      return error;
    }
  };
  const faults = new Map([[envPath, faultOf(() => ({ variables, envFile: envPath }))]]);
  for (const envFile of accountFiles(home).filter(statOf)) {
    faults.set(
      envFile,
      faultOf(() => ({ variables: readEnvFile(envFile), envFile })),
    );
  }
  return faults;
}

function accountFiles(home: string): string[] {
  const folder = accountsFolder(home);
  const names = existsSync(folder) ? unlessThrows(() => readdirSync(folder)) : [];
  return names?.flatMap((name) => (name.endsWith(".env") ? join(folder, name) : [])) ?? [];
}
