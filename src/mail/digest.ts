import { scrypt } from "node:crypto";
import { MEGABYTE } from "../model/limits.js";
import { unlessThrows } from "../util/errors.js";
import type { Aliases } from "./raw/aliases.js";
import { type MailSource, mailSetting } from "./settings/source.js";
import { MAIL_SETTINGS } from "./variables.js";

const COST = { N: 2 ** 15, maxmem: 64 * MEGABYTE };
const BYTES = 3;

/**
 * A digest by which a run notices that the settings have changed. Other users can read it, and could test guesses of
 * the password against it. So it is slow to compute, and too short to confirm a guess.
 */
export function settingsDigest(source: MailSource, { targets }: Aliases): Promise<string> {
  const { variables } = source;
  const settings = MAIL_SETTINGS.map((name) => unlessThrows(() => mailSetting(source, name)) ?? "");
  const values = JSON.stringify([...settings, ...targets]);
  const salt = `jobq ${variables.SMTP_USER} ${variables.SMTP_HOST}`;
  return new Promise((resolve, reject) => {
    scrypt(values, salt, BYTES, COST, (error, key) => (error ? reject(error) : resolve(key.toString("hex"))));
  });
}
