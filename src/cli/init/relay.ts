// The mail settings for a new .env: from flags, or from prompts on the terminal.

import { type MailSetting, readMailSettings } from "../../mail/index.js";
import { isJobqError, UsageError } from "../../model/errors.js";
import { readText } from "../add/input.js";
import { complain, isTerminal } from "../output/streams.js";
import { type Ask, withPrompt } from "../prompt.js";

export type RelayFlags = Partial<Record<`smtp${"Host" | "Port" | "User" | "Pass" | "From" | "Tls"}`, string>>;
export type RelayVariables = Partial<Record<MailSetting, string>>;

const PASSWORD = "Password (not shown): ";

/** The settings that the flags give, checked and without empty values. */
export async function relayFromFlags(flags: RelayFlags): Promise<RelayVariables> {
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

export function askForRelay(): Promise<RelayVariables> {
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
