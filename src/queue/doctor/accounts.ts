import { type Account, destinationOf } from "../../mail/index.js";
import { shellWord } from "../../util/text.js";
import { type Finding, runCheck } from "./finding.js";
import { isOpenToAll } from "./settings.js";

/** All accounts are tried at once, so that the wait for those that hang is paid only once. */
export async function* checkNamedAccounts(accounts: readonly Account[]): AsyncGenerator<Finding> {
  const findings = accounts.map(async (account): Promise<Finding[]> => {
    const { name, envFile, fault } = account;
    const check = `account ${name}`;
    const finding = await checkAccount(check, account);
    if (fault || !isOpenToAll(envFile)) return [finding];
    const cure = `Run: chmod 600 ${shellWord(envFile)}`;
    return [finding, { check, state: "failed", detail: `every user can read ${envFile}`, cure }];
  });
  for (const own of findings) yield* await own;
}

/** Mail that is only saved is right on a laptop and wrong on a server, so it is a warning. */
export async function checkAccount(check: string, { task, envFile, variables = {} }: Account): Promise<Finding> {
  const finding = await runCheck(check, async () => (await task.diagnose?.()) ?? "ready").finally(() => task.close?.());
  if (finding.state !== "ok" || destinationOf({ variables, envFile }).saveTo === undefined) return finding;
  return { ...finding, state: "warning", cure: `To send it, replace SMTP_SAVE_TO with SMTP_HOST in ${envFile}` };
}
