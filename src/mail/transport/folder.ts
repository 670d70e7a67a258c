import { randomUUID } from "node:crypto";
import { access, constants, mkdir, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { JobRecord } from "../../model/job.js";
import type { Attempt } from "../../model/task.js";
import { messageOf, SettingsError } from "../../util/errors.js";
import { shortHash } from "../../util/hash.js";
import { isoTime } from "../../util/time.js";
import type { SenderSettings } from "../settings/sender.js";
import { ALL_FEATURES, type Envelope, type Message, type RecipientResult, type Transport } from "./transport.js";

export interface SaveSettings extends SenderSettings {
  readonly folder: string;
}

/** SMTP_SAVE_TO: writes each mail to a private file, and contacts nobody. */
export class FolderTransport implements Transport {
  readonly name = "SMTP_SAVE_TO";
  readonly secrets = [];

  constructor(readonly settings: SaveSettings) {}

  async send({ to }: Envelope, message: Message, { job }: Attempt): Promise<Map<string, RecipientResult>> {
    const path = join(this.settings.folder, fileName(job));
    const bytes = await message.render(ALL_FEATURES);
    await inFolder(this.settings, () => writeWhole(path, bytes));
    return new Map(to.map((address) => [address, { stage: "saved", path }]));
  }

  async check(): Promise<string> {
    const { folder } = this.settings;
    await inFolder(this.settings, () => access(folder, constants.W_OK | constants.X_OK));
    return `mail is saved in ${folder}, and not sent`;
  }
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
