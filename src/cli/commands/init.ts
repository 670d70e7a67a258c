import { existsSync, readFileSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { type Command, Option } from "commander";
import { accountPath, accountsFolder, readAccounts } from "../../config/accounts.js";
import { type ChosenQueue, chosenQueue, suggest } from "../../config/chosen-queue.js";
import { formatEnvLine } from "../../config/env-file.js";
import { readEnvFile } from "../../config/settings.js";
import { accessOf, grant, provideFolder } from "../../drivers/file/access.js";
import { withStorageErrors } from "../../drivers/file/disk.js";
import { type MailSetting, readMailSettings } from "../../mail/index.js";
import { ACCOUNT_NAME_RULE, DEFAULT_ACCOUNT, isAccountName } from "../../model/account.js";
import type { Variables } from "../../model/task.js";
import { JobQueue } from "../../queue/job-queue.js";
import { isJobqError, messageOf, SettingsError, StorageError, systemCode, UsageError } from "../../util/errors.js";
import { using } from "../../util/files.js";
import { printable } from "../../util/text.js";
import { readText } from "../add/input.js";
import { defineCommand, type QueueFlags, queueFlags } from "../command.js";
import { complain, isTerminal, printJson, printLines } from "../output/streams.js";
import { type Ask, withPrompt } from "../prompt.js";

interface InitFlags extends RelayFlags {
  account?: string;
  json?: boolean;
}

const HEADING = "# jobq reads these wherever it is started, cron included. Quote a value that has a # in it.\n";
const BLANK_ENV = `${HEADING}# SMTP_HOST=smtp.example.com
# SMTP_PORT=587
# SMTP_USER=app@example.com
# SMTP_PASS='the password'
# SMTP_FROM='The Shop <app@example.com>'
`;

type RelayFlags = Partial<Record<`smtp${"Host" | "Port" | "User" | "Pass" | "From" | "Tls"}`, string>>;
type RelayVariables = Partial<Record<MailSetting, string>>;

const PASSWORD = "Password (not shown): ";

export function initCommand(program: Command): void {
  defineCommand(program, "init", "create the home and its settings; overwrites nothing", [
    "jobq init",
    "jobq init --smtp-host smtp.example.com --smtp-from app@example.com \\",
    "  --smtp-user app@example.com --smtp-pass - < password.txt",
  ])
    .option("--account <name>", "write accounts/NAME.env, for a further mail account")
    .optionsGroup("Mail (asked for on a terminal, unless given):")
    .option("--smtp-host <host>", "the relay")
    .option("--smtp-port <port>", "its port (default: 587)")
    .option("--smtp-user <name>", "the login")
    .option("--smtp-pass <password>", "its password, or - for stdin, which other users cannot see")
    .option("--smtp-from <address>", "the sender")
    .addOption(new Option("--smtp-tls <mode>", "if not the port's usual").choices(["implicit", "starttls", "none"]))
    .optionsGroup("Options:")
    .option("--json", "print the files that were created and kept as JSON")
    .action((flags: InitFlags, command: Command) => init(queueFlags(command), flags));
}

async function init(choice: QueueFlags, flags: InitFlags): Promise<void> {
  const queue = new JobQueue(choice);
  const { settings, capabilities } = queue.connection;
  // Read first: that fails if the missing queue file held jobs, which a new `[]` would discard.
  if (capabilities.file && !existsSync(capabilities.file)) await queue.counts().finally(() => queue.close());
  const { home, configPath } = settings;
  const envPath = accountFile(home, flags.account) ?? settings.envPath;
  const saved = envPath === settings.envPath ? settings.saved : readEnvFile(envPath);
  const hasEnv = existsSync(envPath) && readFileSync(envPath, "utf8") !== BLANK_ENV;
  let relay = await relayFromFlags(flags);
  if (hasEnv) refuseChanges(relay, saved, envPath);
  else if (!relay.SMTP_HOST && isTerminal("stdin") && isTerminal("stderr")) relay = await askForRelay();

  // The commented-out template that an earlier init left holds nothing of the user's.
  if (!hasEnv && relay.SMTP_HOST && existsSync(envPath)) rmSync(envPath);
  const files = new Map([
    [envPath, relay.SMTP_HOST ? envText(relay) : BLANK_ENV],
    [configPath, '{\n  "tasks": {}\n}\n'],
  ]);
  if (capabilities.file) files.set(capabilities.file, "[]\n");
  if (envPath !== settings.envPath) provideAccountsFolder(home);
  const created: string[] = [];
  const kept: string[] = [];
  for (const [path, text] of files) ((await createPrivately(path, text)) ? created : kept).push(path);

  if (flags.json) return printJson({ home, created, kept });
  const lines = [...created.map((path) => `Created ${path}`), ...kept.map((path) => `Kept    ${path}`)];
  const steps = nextSteps({ ...saved, ...relay }, envPath, chosenQueue(choice));
  await printLines([...lines, "", "Next:", ...steps.map((step, index) => `  ${index + 1}. ${step}`)].map(printable));
}

/** Undefined for the default account. A name means the same account in any letter case. */
function accountFile(home: string, name: string = DEFAULT_ACCOUNT): string | undefined {
  if (!isAccountName(name)) throw new UsageError(`--account must be ${ACCOUNT_NAME_RULE}`, "Nothing was created.");
  const account = name.toLowerCase();
  if (account === DEFAULT_ACCOUNT) return undefined;
  return readAccounts(home).find((file) => file.name === account)?.envFile ?? accountPath(home, account);
}

/** Under root the folder, and so each file in it, goes to the owner of the home. */
function provideAccountsFolder(home: string): void {
  const folder = accountsFolder(home);
  if (existsSync(home) && !existsSync(folder)) withStorageErrors(folder, () => provideFolder(folder, accessOf(folder)));
}

function envText(relay: RelayVariables): string {
  const lines = Object.entries(relay).map(([name, value]) => formatEnvLine(name, value));
  return `${HEADING}${lines.join("\n")}\n`;
}

/** Fails if a flag differs from the existing .env, so that a script does not believe its settings were saved. */
function refuseChanges(relay: RelayVariables, saved: Variables, envPath: string): void {
  const changed = Object.entries(relay).flatMap(([name, value]) => (saved[name] === value ? [] : [name]));
  if (changed.length === 0) return;
  throw new SettingsError(
    `${envPath} exists, and init overwrites nothing`,
    `Nothing was changed. Edit that file to set ${changed.join(", ")}.`,
  );
}

function nextSteps(relay: RelayVariables, envPath: string, chosen: ChosenQueue): string[] {
  const missing = (["SMTP_HOST", "SMTP_FROM"] as const).filter(
    (name) => !relay[name] && !(name === "SMTP_HOST" && relay.SMTP_SAVE_TO),
  );
  return [
    ...(missing.length > 0 ? [`To send mail, set ${missing.join(" and ")} in ${envPath}`] : []),
    `Have cron run the queue:  ${suggest("cron --install", chosen)}`,
    `Check the whole set-up:   ${suggest("doctor", chosen)}`,
  ];
}

/** The settings that the flags give, checked and without empty values. */
async function relayFromFlags(flags: RelayFlags): Promise<RelayVariables> {
  const relay = withoutEmpty({
    SMTP_HOST: flags.smtpHost,
    SMTP_PORT: flags.smtpPort,
    SMTP_USER: flags.smtpUser,
    SMTP_PASS: await passwordOf(flags),
    SMTP_FROM: flags.smtpFrom,
    SMTP_TLS: flags.smtpTls,
  });
  // Flags that are all empty come from unset shell variables, and must not pass for a choice of no mail.
  const isGiven = Object.keys(flags).some((name) => name.startsWith("smtp"));
  const problem = isGiven ? problemWith(relay) : undefined;
  if (problem === undefined) return relay;
  throw new UsageError(
    problem.replace(/SMTP_([A-Z]+)/g, (_, name: string) => `--smtp-${name.toLowerCase()}`),
    "Nothing was created.",
  );
}

function askForRelay(): Promise<RelayVariables> {
  return withPrompt(async (ask) => {
    const relay: RelayVariables = {};
    if (!(await askUntilValid(ask, relay, "SMTP_HOST", "SMTP host (leave empty for no mail): "))) return {};
    await askUntilValid(ask, relay, "SMTP_PORT", "Port [587]: ", "587");
    relay.SMTP_USER = (await ask("User name (leave empty for no login): ")).trim();
    while (relay.SMTP_USER && !relay.SMTP_PASS) relay.SMTP_PASS = await ask(PASSWORD, { hidden: true });
    const fallback = relay.SMTP_USER.includes("@") ? relay.SMTP_USER : "";
    await askUntilValid(ask, relay, "SMTP_FROM", `Sender's address${fallback && ` [${fallback}]`}: `, fallback);
    return withoutEmpty(relay);
  });
}

async function askUntilValid(
  ask: Ask,
  relay: RelayVariables,
  name: MailSetting,
  question: string,
  fallback = "",
): Promise<string> {
  for (;;) {
    const answer = (await ask(question)).trim() || fallback;
    relay[name] = answer;
    const problem = answer && problemWith(relay);
    if (!problem) return answer;
    complain(problem);
  }
}

async function passwordOf({ smtpUser, smtpPass }: RelayFlags): Promise<string | undefined> {
  const isWanted = smtpPass === "-" || (smtpUser && smtpPass === undefined);
  if (isWanted && isTerminal("stdin")) return withPrompt((ask) => ask(PASSWORD, { hidden: true }));
  return smtpPass === "-" ? (await readText("-")).replace(/\r?\n$/, "") : smtpPass;
}

function problemWith(variables: RelayVariables): string | undefined {
  try {
    readMailSettings({ envFile: "", variables });
    return undefined;
  } catch (error) {
    if (!isJobqError(error)) throw error;
    return error.message;
  }
}

function withoutEmpty(relay: RelayVariables): RelayVariables {
  return Object.fromEntries(Object.entries(relay).filter(([, value]) => value));
}

/** Creates a file that only its user can read, and its folder likewise. Returns false if the file was there. */
export async function createPrivately(path: string, text: string): Promise<boolean> {
  const { default: fs } = await import("fs-extra");
  let isOpened = false;
  try {
    fs.ensureDirSync(dirname(path), 0o700);
    const access = accessOf(path);
    using(fs.openSync(path, "wx", 0o600), (file) => {
      isOpened = true;
      grant(file, access);
      fs.writeFileSync(file, text);
      fs.fsyncSync(file);
    });
    return true;
  } catch (error) {
    if (systemCode(error) === "EEXIST" && (error as NodeJS.ErrnoException).syscall === "open") return false;
    // Remove a half-written file, or the next try would keep it.
    if (isOpened) fs.removeSync(path);
    throw new StorageError(
      `cannot create ${path}: ${messageOf(error)}`,
      "Nothing was overwritten. Check that this user can write there, or choose another folder with --home.",
    );
  }
}
