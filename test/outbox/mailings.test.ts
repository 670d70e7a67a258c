import { parse } from "csv-parse/sync";
import { describe, expect, it } from "vitest";
import { csvLine } from "../../src/util/csv.js";
import { makeHome } from "../support/home.js";
import { startScriptedRelay } from "../support/scripted-relay.js";

const SQLITE = { default: "sql", connections: { sql: { driver: "database", url: "sqlite:queue.db" } } };
const MEMBERS = "email\nada@example.com\nbob@example.com\ncy@example.com\n";

async function club(config = {}) {
  const replies = { "bob@example.com": "552 5.2.2 Mailbox full" };
  const home = makeHome({ config, env: (await startScriptedRelay({ RCPT: ({ address }) => replies[address] })).env });
  const csv = home.write("April members.csv", MEMBERS);
  const merge = (...args) =>
    home.jobq("add", "--task", "Send Email", "--csv", csv, "--subject", "Hi", "--text", "Hi", ...args);
  const json = async (...args) => JSON.parse((await home.jobq(...args, "--json")).stdout);
  return { home, replies, merge, json };
}

describe.each([
  ["the file store", {}],
  ["a database", SQLITE],
])("a mailing on %s", (_, config) => {
  it("is reported by recipient, counts a retried mail once, and can be stopped", async () => {
    const { home, replies, merge, json } = await club(config);
    await merge("--mailing", "april", "--rows", "2-3");
    await merge("--mailing", "april", "--rows", "4", "--delay", "1d");
    await merge("--mailing", "may", "--rows", "3");
    await home.jobq("run");
    const [, ...rows] = parse((await home.jobq("mailings", "april", "--csv")).stdout, { bom: true });
    expect(rows.map(([email, state, , reply]) => [email, state, reply])).toEqual([
      ["ada@example.com", "sent", expect.stringContaining("250")],
      ["bob@example.com", "refused", expect.stringContaining("552 5.2.2 Mailbox full")],
      ["cy@example.com", "waiting", ""],
    ]);

    delete replies["bob@example.com"];
    expect((await json("retry", "--mailing", "april")).retried).toHaveLength(1);
    expect(await json("mailings")).toMatchObject([
      { name: "may", total: 1, refused: 1 },
      { name: "april", total: 3, sent: 1, waiting: 2, refused: 0 },
    ]);
    await home.jobq("run");
    expect(await home.list("--mailing", "april")).toMatchObject([{ mailing: "april", state: "delayed" }]);
    expect((await json("remove", "--mailing", "april")).removed).toHaveLength(1);
    expect((await home.jobq("mailings", "april")).stdout).toMatch(
      /cy@example.com +stopped.*april: 3 mails, 2 sent, 0 waiting, 0 refused, 1 stopped/s,
    );
    expect((await json("history", "--mailing", "april")).map(({ state }) => state).sort()).toEqual([
      "done",
      "done",
      "failed",
    ]);
    expect(await home.list()).toMatchObject([{ mailing: "may" }]);
  });
});

describe("a mailing", () => {
  it("is named after its file, and keeps the name through a move, a backup and a restore", async () => {
    const { home, merge } = await club({ connections: SQLITE.connections });
    const [, name] = /queued 3 mails as the mailing (April-members-\d{8}-\d{6})\n/.exec((await merge()).stderr);
    await home.jobq("move", "--to", "sql");
    const backup = home.write("backup.json", (await home.jobq("list", "--json", "--connection", "sql")).stdout);
    await home.add("--batch", backup);
    expect((await home.jobq("mailings")).stdout).toMatch(new RegExp(`${name} .* 3 +0 +3 +0\n`));
    expect(await home.jobq("mailings", "other")).toMatchObject({ code: 1, stdout: "" });
  });

  it("is not made of a stored job's own field of that name", async () => {
    const home = makeHome();
    home.write("jobs.json", '[{"taskName": "Other", "taskData": {}, "mailing": {"list": 7}}]');
    await home.addMail("ada@example.com");
    expect((await home.list())[0]).toMatchObject({ state: "pending", mailing: { list: 7 } });
  });

  it("says when its last mail will go under a rate limit, behind the mail that is waiting", async () => {
    // A mailing gets 90% of the limit, which is 2 an hour.
    const { merge } = await club({ tasks: { "Send Email": { rateLimit: "3/1h" } } });
    expect((await merge()).stderr).toMatch(/the last will go at about .*\(in (1h|59m|60m)/);
    expect((await merge()).stderr).toMatch(/the last will go at about .*\(in (2h|1h ?59m)/);
  });
});

it("a CSV export keeps every cell as text", () => {
  const cells = ["=1+1@example.com", " @SUM(A1)", "-2", "007", 'a;=b, "c"', "x\r\n=y", "ada@example.com"];
  expect(parse(csvLine(cells))).toEqual([
    ["'=1+1@example.com", "' @SUM(A1)", "'-2", "'007", `a;'=b, "c"`, "x\\u000d\\n=y", "ada@example.com"],
  ]);
});
