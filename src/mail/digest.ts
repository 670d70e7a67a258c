import { scrypt } from "node:crypto";
import { MEGABYTE } from "../model/limits.js";
import type { Variables } from "../model/task.js";
import { MAIL_SETTINGS } from "./settings.js";

const COST = { N: 2 ** 15, maxmem: 64 * MEGABYTE };
const BYTES = 3;

/**
 * Others can read the digest, and the password is the only part of it that they may not know. So each guess is made
 * slow, and the digest is so short that it cannot confirm one: it need only differ from the one before.
 */
export function settingsDigest(variables: Variables): Promise<string> {
  const values = JSON.stringify(MAIL_SETTINGS.map((name) => variables[name] ?? ""));
  const salt = `jobq ${variables.SMTP_USER} ${variables.SMTP_HOST}`;
  return new Promise((resolve, reject) => {
    scrypt(values, salt, BYTES, COST, (error, key) => (error ? reject(error) : resolve(key.toString("hex"))));
  });
}
