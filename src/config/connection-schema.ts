// The settings of one entry under "connections" in config.json.
import * as v from "valibot";
import { isQueueName } from "../codec/fields.js";
import type { SettingKind } from "../drivers/descriptor.js";
import { descriptorOf } from "../drivers/registry.js";
import { InputError } from "../util/errors.js";
import {
  anyText,
  boolean,
  checkFields,
  checkKeys,
  checkValue,
  count,
  duration,
  object,
  parsedBy,
  type Schema,
  text,
} from "./checks.js";

const CONNECTION = {
  driver: text,
  queue: parsedBy("a name with no spaces, commas or asterisks", (value) => (isQueueName(value) ? value : undefined)),
  retryAfter: duration,
};

const DRIVER_SETTING: Record<SettingKind, Schema<unknown>> = {
  text,
  textOrEmpty: anyText,
  boolean,
  port: count("a port number", 65_535),
};

/** A custom driver's own options pass through unchecked. */
export function checkConnection(
  value: Record<string, unknown>,
  name: string,
): { driver: string; queue?: string; retryAfter?: number } {
  const path = `connections.${name}`;
  const driver = checkValue(value.driver, text, `${path}.driver`);
  const descriptor = descriptorOf(driver);
  const missing = descriptor?.requiredSettings?.find((key) => value[key] === undefined);
  if (missing) throw new InputError(`${path} needs "${missing}"`);
  // A driver of the user's own checks its settings itself.
  const ofDriver = descriptor
    ? Object.entries(descriptor.settings).map(([key, kind]) => [key, DRIVER_SETTING[kind]] as const)
    : Object.keys(value).map((key) => [key, v.unknown()] as const);
  return { ...checkFields(value, { ...Object.fromEntries(ofDriver), ...CONNECTION }, path), driver };
}

export function checkConnectionKeys(value: unknown, name: string): Record<string, unknown> {
  const connection = checkValue(value, object, `connections.${name}`);
  const settings = descriptorOf(checkValue(connection.driver, text, `connections.${name}.driver`))?.settings;
  if (settings) checkKeys(connection, Object.keys({ ...CONNECTION, ...settings }), `connections.${name}`);
  return connection;
}
