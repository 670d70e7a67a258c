import { BUILT_IN_CONNECTIONS, descriptorOf } from "../drivers/registry.js";
import type { ConnectionConfig } from "../model/driver.js";
import { DEFAULT_QUEUE } from "../model/queues.js";
import { MINUTE } from "../util/duration.js";
import { InputError, SettingsError } from "../util/errors.js";
import { nearestOrAll } from "../util/nearest.js";
import { userPath } from "../util/setting.js";
import { checkConnection } from "./connection-schema.js";
import { EVERY_SETTING, faultOf } from "./faults.js";
import { type Settings, secretOf } from "./settings.js";
import { inSettings } from "./settings-file.js";

/** A connection's settings, with variables and defaults filled in. A file connection gets an absolute `path`. */
export function connectionConfig(settings: Settings, name: string): ConnectionConfig {
  const { home, keepHistory, configPath } = settings;
  const declared = settings.connections.get(name);
  const fault = declared ? undefined : faultOf(settings, "connections", name);
  // A queue file that the user named needs no settings. If config.json cannot be parsed, `Connection` decides whether
  // to use the default file.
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
