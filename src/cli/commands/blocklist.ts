import { type Command, Option } from "commander";
import { typedEntries } from "../../codec/address/keys.js";
import { type Block, whyBlocked } from "../../model/blocks.js";
import { type BlockList, type BlockResult, whyNoEntry } from "../../outbox/blocks/block-list.js";
import { csvLine } from "../../util/csv.js";
import { UsageError } from "../../util/errors.js";
import { printable, shellWord } from "../../util/text.js";
import { isoTime } from "../../util/time.js";
import { nameOf, readBytes } from "../add/input.js";
import { defineCommand, repeatedFlag, withQueue } from "../command.js";
import { EXIT } from "../exit.js";
import { isoOrNull, localTime, painter } from "../output/format.js";
import { print, printBytes, printJson, printLines, terminalWidth, warn } from "../output/streams.js";
import { type Column, tablePages } from "../output/table.js";

interface BlocklistFlags {
  add?: string[];
  remove?: string[];
  import?: string;
  encoding?: string;
  csv?: boolean;
  json?: boolean;
}

const COLUMNS: Column<Block>[] = [
  { title: "ADDRESS", cell: ({ address = "(forgotten)" }) => address, whole: true },
  { title: "SINCE", cell: ({ since }) => dayOf(since) },
  { title: "UNTIL", cell: ({ until }) => (until === undefined ? "" : dayOf(until)) },
  { title: "WHY", cell: whyBlocked, below: true },
];

export function blocklistCommand(program: Command): void {
  const change = (flags: string, description: string, ...rivals: string[]): Option =>
    new Option(flags, description).conflicts([...rivals, "csv"]);
  defineCommand(program, "blocklist", "show or change who gets no mail from mailings", [
    "jobq blocklist",
    "jobq blocklist ada@example.com",
    "jobq blocklist --add @example.net",
    "jobq blocklist --import unsubscribed.csv",
  ])
    .argument("[address]", "show only what blocks this address")
    .allowExcessArguments()
    .addOption(change("--add <address>", "block an address or @domain (repeatable)", "remove").argParser(repeatedFlag))
    .addOption(
      change("--remove <address>", "lift every block on an address or @domain (repeatable)").argParser(repeatedFlag),
    )
    .addOption(change("--import <file>", "block the addresses in this list or CSV file", "add", "remove"))
    .option("--encoding <name>", "of that file, such as windows-1252 (default: utf-8)")
    .addOption(new Option("--csv", "print the list for a spreadsheet").conflicts("json"))
    .option("--json", "print JSON")
    .action((address: string | undefined, flags: BlocklistFlags, command: Command) => {
      refuseStrayWords(command.args);
      return withQueue(command, ({ blockList }) => blocklist(blockList, address, flags));
    });
}

/** Refuses a word that is not an address, because "not blocked" would be a misleading answer for it. */
function refuseStrayWords([word, ...rest]: readonly string[]): void {
  if (word === undefined) return;
  if (["add", "remove", "import"].includes(word)) {
    const values = rest.length > 0 ? rest.map(shellWord) : [word === "import" ? "FILE" : "ADDRESS"];
    const flags = values.map((value) => `--${word} ${value}`).join(" ");
    throw new UsageError(
      `"${word}" is a flag here, and needs its dashes`,
      `Nothing was changed. Write: jobq blocklist ${flags}`,
    );
  }
  if (typedEntries(word).length === 0)
    throw new UsageError(
      whyNoEntry(word),
      "Nothing was changed. Write ada@example.com, or @example.com for a whole domain. To change the list, use --add, --remove or --import.",
    );
  if (rest.length > 0)
    throw new UsageError(
      "blocklist looks up one address at a time",
      "Nothing was changed. To block several, repeat --add.",
    );
}

async function blocklist(list: BlockList, address: string | undefined, flags: BlocklistFlags): Promise<void> {
  const { add, remove, import: file, encoding } = flags;
  if (address !== undefined && (add ?? remove ?? file) !== undefined)
    throw new UsageError(`${address} needs a flag of its own`, "Nothing was changed. Repeat --add or --remove.");
  if (encoding !== undefined && file === undefined)
    throw new UsageError("--encoding goes with --import", "Nothing was changed.");
  if (add) return reportAdded(await list.add(add), flags);
  if (file !== undefined)
    return reportAdded(await list.import(await readBytes(file), { fileName: nameOf(file), encoding }), flags);
  if (remove) return unblock(list, remove, flags);
  await list.requireSupport();
  const blocks = address === undefined ? await list.entries() : await list.find(address);
  if (flags.json) return printJson(blocks.map(blockJson));
  if (flags.csv) return printBytes(blocksCsv(blocks));
  if (blocks.length === 0)
    return print(address === undefined ? "Nobody is blocked" : `${printable(address)} is not blocked`);
  await printLines(tablePages(COLUMNS, blocks, await painter(), terminalWidth("stdout")));
}

function reportAdded(result: BlockResult, { json }: BlocklistFlags): void {
  if (json) printJson(result);
  else print(`Blocked ${result.added}${result.already > 0 ? `; ${result.already} already on the list` : ""}`);
}

async function unblock(list: BlockList, addresses: readonly string[], { json }: BlocklistFlags): Promise<void> {
  const lifted = await list.remove(addresses);
  if (json) printJson(lifted.map(blockJson));
  else for (const block of lifted) print(`Unblocked ${block.address ?? "a forgotten address"}: ${whyBlocked(block)}`);
  if (lifted.length === 0) {
    warn(`${addresses.join(", ")} had no entry on the list`);
    process.exitCode = EXIT.failed;
  }
  for (const address of addresses)
    for (const block of await list.find(address)) warn(`${address} is still blocked, through ${block.address}`);
}

function blockJson(block: Block): object {
  return { ...block, address: block.address ?? null, since: isoTime(block.since), until: isoOrNull(block.until) };
}

/** With a byte-order mark, without which Excel misreads UTF-8. */
function blocksCsv(blocks: readonly Block[]): string {
  const rows = blocks.map(({ address = "", reason, list = "", since, until, detail = "" }) => [
    // A spreadsheet would take a leading @ for a formula.
    address.replace(/^@/, "*@"),
    reason,
    list,
    isoTime(since),
    isoOrNull(until) ?? "",
    detail,
  ]);
  return `\ufeff${[["email", "reason", "list", "since", "until", "detail"], ...rows].map(csvLine).join("")}`;
}

function dayOf(at: number): string {
  return localTime(at).slice(0, 10);
}
