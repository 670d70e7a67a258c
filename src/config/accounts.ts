// The named mail accounts of a home: accounts/NAME.env, each with a whole set of SMTP_* settings.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type AccountFile, DEFAULT_ACCOUNT, isAccountName } from "../model/account.js";
import { isJobqError, SettingsError, systemCode, unlessThrows } from "../util/errors.js";
import { userPath } from "../util/setting.js";
import { decodeText } from "../util/text.js";
import { parseEnvFile } from "./env-file.js";
import { readEnvFile } from "./settings-file.js";

export function accountsFolder(home: string): string {
  return join(home, "accounts");
}

/** `name` has passed `isAccountName`, so the path is inside accounts/. */
export function accountPath(home: string, name: string): string {
  return join(accountsFolder(home), `${name}.env`);
}

/** In order of name. An account that cannot be read has a `fault`. Throws only if the folder cannot be listed. */
export function readAccounts(home: string): AccountFile[] {
  return listFolder(accountsFolder(home))
    .sort()
    .map((file) => file.slice(0, file.endsWith(".env") ? -".env".length : 0))
    .filter(isAccountName)
    .map((name) => withSaveToOverride(readAccount(name.toLowerCase(), accountPath(home, name)), home));
}

/**
 * SMTP_SAVE_TO in the environment is meant for a trial, so no account may send. Each keeps only its sender settings.
 */
function withSaveToOverride(account: AccountFile, home: string): AccountFile {
  const folder = process.env.SMTP_SAVE_TO?.trim();
  if (!folder || !account.variables) return account;
  const { SMTP_FROM, SMTP_FORCE_FROM, SMTP_BOUNCE_TO } = account.variables;
  return {
    ...account,
    variables: { SMTP_FROM, SMTP_FORCE_FROM, SMTP_BOUNCE_TO, SMTP_SAVE_TO: userPath(home, folder) },
  };
}

function listFolder(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch (error) {
    const code = systemCode(error);
    if (code === "ENOENT" || code === "ENOTDIR") return [];
    throw new SettingsError(
      `cannot read ${folder}: ${code === "EACCES" ? "permission denied" : code}`,
      "Run jobq as the user who owns that folder.",
    );
  }
}

function readAccount(name: string, envFile: string): AccountFile {
  if (name === DEFAULT_ACCOUNT) {
    const fault = new SettingsError(`${envFile} is not used: "default" is the account in .env`, "Rename that file.");
    return { name, envFile, variables: {}, fault };
  }
  try {
    return { name, envFile, variables: readEnvFile(envFile) };
  } catch (error) {
    if (!isJobqError(error)) throw error;
    const advice = error.code === "SETTINGS" ? error.advice : `Let the user who runs the queue read ${envFile}`;
    const fault = new SettingsError(error.message, advice?.replace("No job was touched. ", ""));
    return { name, envFile, variables: error.code === "SETTINGS" ? readSenderOnly(envFile) : undefined, fault };
  }
}

/**
 * The SMTP_FROM of a file that has an error on another line. Mail from that sender is then held, and not sent through
 * the default account. Undefined if that line cannot be read either.
 */
function readSenderOnly(envFile: string): AccountFile["variables"] {
  return unlessThrows(() => {
    const lines = decodeText(readFileSync(envFile)).match(/^[^#\r\n]*SMTP_FROM.*$/gim) ?? [];
    return parseEnvFile(lines.join("\n"));
  });
}
