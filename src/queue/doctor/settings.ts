import { existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { type ChosenQueue, suggest } from "../../config/chosen-queue.js";
import { usesAwsCredentials } from "../../config/schema.js";
import type { Settings } from "../../config/settings.js";
import { MAIL_SETTINGS } from "../../mail/index.js";

import { shellWord } from "../../util/text.js";
import { type Finding, failure } from "./finding.js";

const AWS_CREDENTIALS = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"];

/** Checks the files of settings that did load. */
export function checkSettings(
  { home, envPath, configPath, saved, untrustedConfigError }: Settings,
  chosen: ChosenQueue,
): Finding {
  const check = "settings";
  if (untrustedConfigError) return failure(check, untrustedConfigError);
  if (!existsSync(home))
    return { check, state: "warning", detail: `${home} does not exist yet`, cure: `Run: ${suggest("init", chosen)}` };
  if (Object.keys(saved).length > 0 && isOpenToAll(envPath)) {
    const cure = `Run: chmod 600 ${shellWord(envPath)}`;
    return { check, state: "failed", detail: `every user can read ${envPath}`, cure };
  }
  const files = [configPath, envPath].filter((path) => existsSync(path));
  return { check, state: "ok", detail: files.length > 0 ? `read ${files.join(" and ")}` : `the defaults, in ${home}` };
}

/** Finds the settings that this shell has and cron will not. Their values are never shown. */
export function checkEnvironment({ saved, variables, envPath, connections }: Settings, connection: string): Finding {
  const check = "environment";
  const declared = connections.get(connection);
  const needed = [declared, connections.get(String(declared?.ledger))];
  const referenced = JSON.stringify(needed).match(/(?<=\$\{)\w+(?=\})/g) ?? [];
  const shellOnly = [...new Set([...MAIL_SETTINGS, ...referenced])].filter(
    // Cron sets these two itself.
    (name) => (variables[name] ?? "") !== (saved[name] ?? "") && name !== "HOME" && name !== "LOGNAME",
  );
  if (shellOnly.length > 0) {
    const detail = `cron will not see this shell's ${shellOnly.join(", ")}`;
    return { check, state: "failed", detail, cure: `Put the same in ${envPath}, or unset it here.` };
  }
  const credentials = AWS_CREDENTIALS.filter((name) => process.env[name]);
  if (declared && usesAwsCredentials(declared) && credentials.length > 0) {
    const cure = 'Give the connection a "key" and a "secret", or use ~/.aws/credentials or an instance role.';
    return { check, state: "warning", detail: `cron will not see this shell's ${credentials.join(", ")}`, cure };
  }
  return { check, state: "ok", detail: "no setting is in this shell alone" };
}

/** Whether any user can reach the file and read or write it. */
export function isOpenToAll(path: string): boolean {
  if (((statSync(path, { throwIfNoEntry: false })?.mode ?? 0) & 0o006) === 0) return false;
  for (let folder = dirname(path); folder !== dirname(folder); folder = dirname(folder))
    if ((statSync(folder).mode & 0o001) === 0) return false;
  return true;
}
