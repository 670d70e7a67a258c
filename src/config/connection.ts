import type { ConnectionConfig } from "../model/driver.js";
import { InputError, SettingsError } from "../model/errors.js";
import { DEFAULT_QUEUE } from "../model/job.js";
import type { Variables } from "../model/task.js";
import { MINUTE } from "../util/duration.js";
import { nearestOrAll } from "../util/nearest.js";
import { checkConnection } from "./schema.js";
import { inSettings, type Settings, userPath } from "./settings.js";

const BUILT_IN_CONNECTIONS = ["file", "sync", "null"];

/** A connection's settings, with variables and defaults filled in. A file connection gets an absolute `path`. */
export function connectionConfig(settings: Settings, name: string): ConnectionConfig {
  const { home, keepHistory, configPath } = settings;
  const declared = settings.connections.get(name);
  if (declared === undefined && !BUILT_IN_CONNECTIONS.includes(name)) {
    throw new SettingsError(
      `there is no connection "${name}"; ${nearestOrAll(name, [...new Set([...settings.connections.keys(), ...BUILT_IN_CONNECTIONS])])}`,
      `No job was touched. Connections are declared in ${configPath}`,
    );
  }
  const options: { driver: string; queue?: string; retryAfter?: number; path?: string } = declared
    ? inSettings(configPath, () => checkConnection(withVariables(declared, settings.variables, name), name))
    : { driver: name };
  const config = { queue: DEFAULT_QUEUE, retryAfter: MINUTE, ...options, name, home, keepHistory };
  if (options.driver !== "file") return config;
  return { ...config, path: (name === "file" && settings.file) || userPath(home, options.path ?? "jobs.json") };
}

function withVariables(
  connection: Record<string, unknown>,
  variables: Variables,
  name: string,
): Record<string, unknown> {
  const fill = (text: string): string =>
    text.replace(/\$\{(\w+)\}/g, (_, variable: string) => {
      const value = variables[variable];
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
