import { type Command, Option } from "commander";
import { defineCommand, queueFlags } from "../command.js";
import type { InitFlags } from "../init/init.js";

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
    .action(async (flags: InitFlags, command: Command) => {
      const { init } = await import("../init/init.js");
      await init(queueFlags(command), flags);
    });
}
