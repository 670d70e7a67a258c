import { simpleParser } from "mailparser";
import { expect, test } from "vitest";
import { makeHome } from "../../support/home.js";

const STATEMENT = "Owed: 12.50. ".repeat(100);

function club() {
  const home = makeHome();
  home.write("statements/101.pdf", STATEMENT);
  const csv = home.write("members.csv", "Email,Number\nada@example.com,101\nbob@example.com,\n");
  const merge = ["add", "--csv", csv, "--subject", "April", "--text", "Attached", "--mailing", "april"];
  return { home, merge: [...merge, "--attach", home.path("statements/{{number}}.pdf")] };
}

test("a dry run of a mailing or a backup prints the first message with its attachment", async () => {
  const { home, merge } = club();
  await home.jobq(...merge);
  const restore = ["add", "--batch", home.write("backup.json", JSON.stringify(await home.list()))];
  for (const command of [merge, restore]) {
    const { attachments } = await simpleParser((await home.jobq(...command, "--dry-run", "--eml")).stdout);
    expect(attachments.map(({ content }) => content.toString())).toEqual([STATEMENT]);
  }
});

test("a dry run names the account, and a mailing that leaves everyone out says so", async () => {
  const { home, merge } = club();
  expect((await home.jobq(...merge, "--account", "news", "--dry-run")).stdout).toContain("Account: news");
  expect((await home.jobq(...merge, "--where", "number == 7")).stderr).toContain("every row was left out");
});

test("a mistyped mailing is not reported as stopped or retried", async () => {
  const { home, merge } = club();
  await home.jobq(...merge);
  for (const command of [["remove", "--mailing"], ["retry", "--mailing"], ["mailings"]]) {
    const stderr = expect.stringContaining("there is no mailing apirl; the nearest is april");
    expect(await home.jobq(...command, "apirl")).toMatchObject({ code: 1, stderr });
  }
  expect(await home.jobq("remove", "--mailing", "april")).toMatchObject({ code: 0, stdout: "Removed 2 jobs\n" });
  expect(await home.jobq("remove", "--mailing", "april")).toMatchObject({ code: 0, stderr: "" });
});
