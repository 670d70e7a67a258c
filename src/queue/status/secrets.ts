// The secrets in a home's settings, so that text from elsewhere, such as a command's output, can be shown without them.
import { readEnvFile, type Settings } from "../../config/settings.js";
import { settingsFiles, statOf } from "../run/file-stamps.js";

const SECRET_NAME = /PASS(WORD|WD|PHRASE)?$|SECRET|TOKEN$|(API|ACCESS|PRIVATE|APP)_?KEY$/i;
const PASSWORD_IN_URL = /(\b[a-z][a-z\d+.-]{0,20}:\/\/[^\s:/@]{0,200}:)([^\s/]{1,500})@/gi;
/** A shorter secret could be part of an ordinary word, and to hide it there would tell what it is. */
const SHORTEST = 6;
const HIDDEN = "[hidden]";

export function secretHider(settings: Settings): (text: string) => string {
  const accounts = settingsFiles(settings).filter((path) => path.endsWith(".env") && statOf(path));
  const sources = [
    settings.variables,
    settings.saved,
    ...accounts.map(readIfPossible),
    ...settings.connections.values(),
  ];
  const secrets = [...new Set(sources.flatMap((source) => secretsIn(source, "")))]
    .filter((secret) => secret.length >= SHORTEST)
    .sort((a, b) => b.length - a.length);
  return (text) => {
    const hidden = secrets.reduce((rest, secret) => rest.replaceAll(secret, HIDDEN), text);
    return hidden.includes("://") ? hidden.replace(PASSWORD_IN_URL, `$1${HIDDEN}@`) : hidden;
  };
}

function secretsIn(value: unknown, name: string): string[] {
  if (typeof value === "object" && value !== null)
    return Object.entries(value).flatMap(([inner, member]) => secretsIn(member, inner));
  if (typeof value !== "string") return [];
  if (SECRET_NAME.test(name)) return [value, JSON.stringify(value).slice(1, -1)];
  if (!URL.canParse(value)) return [];
  const { password, searchParams } = new URL(value);
  const decoded = new URLSearchParams(`=${password.replaceAll("+", "%2B").replaceAll("&", "%26")}`).get("") ?? "";
  return [password, decoded, ...[...searchParams].flatMap(([key, text]) => (SECRET_NAME.test(key) ? text : []))];
}

function readIfPossible(path: string): object {
  try {
    return readEnvFile(path);
  } catch {
    // No task of this user's could have read the file either.
    return {};
  }
}
