import { randomUUID } from "node:crypto";
import { access, constants, mkdir, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, SettingsError } from "../../model/errors.js";
import type { JobRecord } from "../../model/job.js";
import type { Attempt, Outcome } from "../../model/task.js";
import { shortHash } from "../../util/hash.js";
import { isoTime } from "../../util/time.js";
import type { Aliases } from "../finished/aliases.js";
import { readMail } from "../message/mail.js";
import { type MailSource, missingSender, readSaveSettings, SAVED_REPLY, type SaveSettings } from "../settings.js";
import { judgeError, needsSender } from "./judge.js";
import { outgoingMail } from "./outgoing.js";
import { CAPABLE_RELAY } from "./preview.js";
import { RecipientResults } from "./recipient-results.js";

/** Stands in for the `Sender` under SMTP_SAVE_TO: writes each mail to a private file, and contacts nobody. */
export class Saver {
  readonly #source: MailSource;
  readonly #aliases: Aliases;

  constructor(source: MailSource, aliases: Aliases) {
    this.#source = source;
    this.#aliases = aliases;
  }

  async send({ job }: Attempt): Promise<Outcome> {
    try {
      const settings = readSaveSettings(this.#source);
      const mail = outgoingMail(job, readMail(job.data), settings, this.#aliases);
      if (!mail) return needsSender(settings);
      const results = new RecipientResults(job, mail);
      if (results.open.length === 0) return results.outcome();
      const path = join(settings.folder, fileName(job));
      const message = await mail.render(results.identity, CAPABLE_RELAY);
      await inFolder(settings, () => writeWhole(path, message));
      for (const recipient of results.open) results.delivered(recipient);
      results.reply = `${SAVED_REPLY} ${path}`;
      return results.outcome();
    } catch (error) {
      return judgeError(error);
    }
  }

  async diagnose(): Promise<string> {
    const settings = readSaveSettings(this.#source);
    if (!settings.from) throw missingSender(settings);
    await inFolder(settings, () => access(settings.folder, constants.W_OK | constants.X_OK));
    return `mail is saved in ${settings.folder}, and not sent`;
  }

  async close(): Promise<void> {}
}

/** Sorts by age, and is the same on a second attempt. An id can be any text, so only its plain characters are used. */
function fileName({ id, createdAt }: JobRecord): string {
  const plain = id.replace(/[^\w.-]/g, "_").slice(0, 100);
  return `${isoTime(createdAt).replace(/[-:]|\.\d+/g, "")}-${plain}${plain === id ? "" : `-${shortHash(id)}`}.eml`;
}

/** A program that watches the folder never sees half a mail, and a link that lies at `path` is not followed. */
async function writeWhole(path: string, message: Buffer): Promise<void> {
  const draft = `${path}.${randomUUID()}.tmp`;
  try {
    await writeFile(draft, message, { flag: "wx", mode: 0o600, flush: true });
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}

async function inFolder({ folder, envFile }: SaveSettings, use: () => Promise<void>): Promise<void> {
  try {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    await use();
  } catch (error) {
    throw new SettingsError(
      `cannot save mail in ${folder}: ${messageOf(error)}`,
      `Set SMTP_SAVE_TO in ${envFile} to a folder that this user can write to.`,
    );
  }
}
