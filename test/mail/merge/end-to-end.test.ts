import { describe, expect, it, onTestFinished } from "vitest";
import { example, exampleHome } from "../../support/examples.js";
import { fixture, makeHome } from "../../support/home.js";
import { startRelay } from "../../support/relay.js";

const PAGE = "docs/merge-templates.md";
const merging = (csv: string) => ["--task", "Send Email", "--csv", csv, "--subject", "Hi {{first_name}}"];

async function relayFor(home: ReturnType<typeof makeHome>) {
  const relay = await startRelay();
  onTestFinished(relay.stop);
  home.setEnv(relay.env);
  return relay;
}

describe("jobq add --csv", () => {
  it.each(["<p>Dear {{first_name}}</p>", "Dear {{first_name}}"])("shows readers cells as typed in %s", async (body) => {
    const home = makeHome();
    const { mails } = await relayFor(home);
    await home.add(...merging(fixture("excel-customers.csv")), "--message", body);
    await home.jobq("run");
    expect(mails.map(({ recipients, parsed }) => [recipients, parsed.subject, parsed.text.trim()])).toEqual([
      [["ada@example.com"], "Hi Ada", "Dear Ada"],
      [["jose@example.com"], "Hi José", "Dear José"],
      [["bob@example.com"], "Hi <b>Bob</b> & {{co}}", "Dear <b>Bob</b> & {{co}}"],
    ]);
    expect(mails[2].parsed.html).toContain("Dear &lt;b&gt;Bob&lt;/b&gt; &amp; {{co}}");
  });

  it("sends to the row's one address, whatever its name cell holds", async () => {
    const home = makeHome();
    const { mails } = await relayFor(home);
    const csv = home.write(
      "people.csv",
      'email,first name\nada@example.com,"eve@example.com,\nBcc: <eve@example.com>"',
    );
    await home.add(
      ...merging(csv),
      "--to",
      "{{first_name}} <{{email}}>",
      "--header",
      "X-A: {{first_name}}",
      "--text",
      "Hi",
    );
    await home.jobq("run");
    expect(mails.map(({ recipients, parsed }) => [recipients, parsed.bcc])).toEqual([[["ada@example.com"], undefined]]);
  });

  it("names the row of a bad address, and queues nothing", async () => {
    const home = makeHome();
    const csv = home.write("people.csv", "email,first name\nada@example.com,Ada\n\nbob at example.com,Bob\n");
    const { code, stderr } = await home.jobq("add", ...merging(csv), "--text", "Hi");
    expect([code, stderr]).toEqual([65, expect.stringMatching(/people\.csv, row 4: .*bob at example\.com/)]);
    expect(await home.list()).toEqual([]);
  });

  it("shows the first mail and the count on a dry run, and queues nothing", async () => {
    const home = makeHome();
    const shown = await home.add(...merging(fixture("excel-customers.csv")), "--text", "{{amount}}", "--dry-run");
    expect(shown).toMatch(/ada@example\.com[\s\S]*Hi Ada[\s\S]*1\.234,50[\s\S]*3 jobs/);
    expect(await home.list()).toEqual([]);
  });
});

it("the mailing in docs/mail-merge.md goes from its trial to its report", async () => {
  const page = "docs/mail-merge.md";
  const home = exampleHome(page);
  const { mails } = await relayFor(home);
  for (const number of [101, 104]) home.write(`statements/${number}.pdf`, `statement ${number}`);
  await home.runExample("trial");
  expect((await home.runExample("send")).stderr).toBe(example(page, "what it says"));
  await home.jobq("run");
  expect(mails.map(({ recipients, parsed }) => `${recipients}: ${parsed.attachments[0].content}`).sort()).toEqual([
    "ada@example.com: statement 101",
    "di@example.com: statement 104",
    "me@example.com: statement 101",
  ]);
  expect((await home.runExample("report")).stdout).toContain("april: 2 mails, 2 sent");
  expect(home.read("april-report.csv")).toContain("di@example.com,sent,");
});

describe(`the examples in ${PAGE}`, () => {
  it("let a single mail overtake the merge, and mail nobody twice", async () => {
    const home = exampleHome(PAGE);
    const { mails } = await relayFor(home);
    await home.runExample("merge");
    await home.addMail("urgent@example.com");
    await home.jobq("run");
    home.write("people.csv", `${home.read("people.csv")}cy@example.com,Cy,\ncy@example.com,Cy,\n`);
    await home.runExample("merge");
    await home.jobq("run");
    expect(mails.map(({ recipients, parsed }) => `${recipients}: ${parsed.subject}`)).toEqual([
      "urgent@example.com: Hello",
      "ada@example.com: Welcome, Ada",
      "bob@example.com: Welcome, friend",
      "cy@example.com: Welcome, Cy",
    ]);
    expect(mails[1].parsed.text).toContain("Everyone at Babbage & Co");
    expect(mails[2].parsed.text.trim()).toBe("Hello there,");
  });

  it("give another task each row as its data", async () => {
    const home = exampleHome(PAGE);
    await home.runExample("other task");
    const [first] = await home.list();
    expect(first.taskData).toEqual(JSON.parse(example(PAGE, "first job's data")));
  });
});
