import { symlinkSync } from "node:fs";
import { describe, expect, it, onTestFinished } from "vitest";
import { bodyOf } from "../../../src/mail/message/body.js";
import { JobQueue } from "../../../src/queue/job-queue.js";
import { makeHome, relayForTest } from "../../support/home.js";

const MEMBERS = `Email,Name,Number,Paid
ada@example.com,Ada,1,no
Bob@Example.com,Bob,2,yes

cy@example.com,Cy,3,no
`;

function club() {
  const home = makeHome();
  const queue = new JobQueue({ home: home.dir });
  onTestFinished(() => queue.close());
  const merge = (csv: string, { mail, ...options } = {}) =>
    queue.addMerge("Send Email", csv, {
      fileName: "members.csv",
      mail: { subject: "Hi", text: "Dear {{name}}", ...mail },
      ...options,
    });
  const mails = async () => (await queue.getJobs()).map(({ taskData }) => taskData);
  return { home, queue, merge, mails, recipients: async () => (await mails()).map(({ email }) => email) };
}

describe("choosing rows", () => {
  it.each([
    [{ rows: "2-3" }, ["ada@example.com", "Bob@Example.com"], {}],
    [{ rows: "5, 2" }, ["ada@example.com", "cy@example.com"], {}],
    [{ rows: "3-" }, ["Bob@Example.com", "cy@example.com"], {}],
    [{ where: 'paid == "no"' }, ["ada@example.com", "cy@example.com"], { where: [3] }],
    [{ where: "number > 1 and not paid == 'yes'" }, ["cy@example.com"], { where: [2, 3] }],
    [{ exclude: [{ content: "*@Example.com\n" }] }, [], { exclude: [2, 3, 5] }],
    [{ exclude: [{ content: "@example.com\n" }] }, [], { exclude: [2, 3, 5] }],
    [{ exclude: [{ content: "*@*.com\n" }] }, [], { exclude: [2, 3, 5] }],
    [{ exclude: [{ content: "*@ample.com\n*@*.example.com\n" }], rows: "2" }, ["ada@example.com"], {}],
    [
      { testTo: "me@example.org", where: 'paid == "no"', exclude: [{ content: "cy@example.com" }] },
      ["me@example.org"],
      { where: [3], exclude: [5] },
    ],
    [{ exclude: [{ content: "bob@example.COM\n" }] }, ["ada@example.com", "cy@example.com"], { exclude: [3] }],
    [
      { exclude: [{ content: 'Who;Why\r\n"Ada <ADA@example.com>";left\r\nmailto:cy@example.com;' }] },
      ["Bob@Example.com"],
      { exclude: [2, 5] },
    ],
  ])("with %j queues those that are left, and names the others", async (options, queued, leftOut) => {
    const { merge, recipients } = club();
    expect((await merge(MEMBERS, options)).leftOut).toEqual({ where: [], exclude: [], skipInvalid: [], ...leftOut });
    expect(await recipients()).toEqual(queued);
  });

  it.each([
    ...["1", "4", "2,9", "3-2", "two", ""].map((rows) => ({ rows })),
    ...['paid = "no"', 'paid "no"', "paid == no", "paid ==", 'paid == "no', 'paid == "no" && number', ""].map(
      (where) => ({ where }),
    ),
    { exclude: [{ content: "Ada\nBob\n" }] },
    { testTo: "me" },
  ])("refuses %j, and queues nothing", async (options) => {
    const { merge, recipients } = club();
    await expect(merge(MEMBERS, options)).rejects.toMatchObject({ code: expect.stringMatching(/USAGE|BAD_INPUT/) });
    expect(await recipients()).toEqual([]);
  });

  it("sends an excluded address no copy either", async () => {
    const { merge, mails } = club();
    await merge("email,name,parent\nada@example.com,Ada,pa@example.com", {
      mail: { cc: "{{parent}}" },
      exclude: [{ content: "PA@example.com" }],
    });
    expect(await mails()).toEqual([{ email: "ada@example.com", subject: "Hi", text: "Dear Ada" }]);
  });

  it("names every row with a missing or bad address in one error, or passes over them", async () => {
    const { merge, recipients } = club();
    const csv = "email,name\n,Ada\nbob@example.com,Bob\n,Cy\ndi at example.com,Di\n";
    await expect(merge(csv)).rejects.toMatchObject({
      message: expect.stringMatching(/rows 2, 4: .* is empty; row 5: .*di at example.com/),
      advice: expect.stringContaining("--skip-invalid"),
    });
    expect((await merge(csv, { skipInvalid: true })).leftOut.skipInvalid).toEqual([2, 4, 5]);
    expect(await recipients()).toEqual(["bob@example.com"]);
  });

  it("merges a file with a repeated column, unless a template uses it", async () => {
    const { merge } = club();
    const csv = "Email,Name,Comments,Size,Comments\nada@example.com,Ada,a,M,b";
    expect((await merge(csv)).results).toHaveLength(1);
    await expect(merge(csv, { mail: { text: "{{comments}}" } })).rejects.toThrow("two columns are named comments");
  });
});

describe("a trial and keys", () => {
  const key = "jan-{{email}}";

  it("sends the first row's mail to the tester alone and at once, and spoils nothing for the real mailing", async () => {
    const { merge, queue } = club();
    const real = { key, mailing: "jan", delay: "1d", mail: { cc: "chair@example.com", bcc: "{{email}}" } };
    await merge(MEMBERS, { ...real, testTo: "me@example.com" });
    const [trial, ...others] = await queue.getJobs();
    expect(trial.taskData).toEqual({ email: "me@example.com", subject: "Hi", text: "Dear Ada" });
    expect([trial.key, trial.state, others]).toEqual([undefined, "pending", []]);
    expect((await merge(MEMBERS, real)).results.map(({ added }) => added)).toEqual([true, true, true]);
  });

  it.each(["stored", "sent"])("refuses a key that belongs to a %s mail for someone else", async (state) => {
    const { home, merge, queue } = club();
    home.setEnv((await relayForTest()).env);
    await merge(MEMBERS, { key, mail: { email: "me@example.com" } });
    if (state === "sent") await home.jobq("run");
    await expect(merge(MEMBERS, { key })).rejects.toThrow(
      /row 2: the key "jan-ada@example.com" belongs to a mail for me@example.com/,
    );
    expect(await queue.countJobs()).toBe(state === "sent" ? 0 : 3);
  });

  it("names both rows when one key would drop a different mail", async () => {
    const { merge } = club();
    await expect(merge(`${MEMBERS}ADA@example.com,Alan,4,no`, { key })).rejects.toThrow("rows 2 and 6 differ");
    const { results } = await merge(`${MEMBERS}ADA@example.com,Ada,4,no`, { key, mail: { text: "To {{email}}" } });
    expect(results.map(({ added }) => added)).toEqual([true, true, true, false]);
  });
});

describe("the message", () => {
  const htmlOf = async (message: string, cell: string) => {
    const { merge, mails } = club();
    await merge(`email,name,cell\nada@example.com,Ada,"${cell}"`, { mail: { message } });
    return (await bodyOf((await mails())[0])).html;
  };

  it.each([
    ["Hi\n{{cell | newline_to_br}}\nBye", "a\nb", "Hi<br>a<br>b<br>Bye"],
    ["Hi\n{{cell | raw}}\nBye", "<b>a\nb</b>", "Hi<br><b>a\nb</b><br>Bye"],
    ["Hi\n{% if cell %}<b>{{cell}}</b>{% endif %}", "", "<div>Hi\n</div>"],
    ['<a href="/u?id=%7B%7Bcell%7D%7D">x</a>', "7", '<a href="/u?id=7">x</a>'],
    ['<a href="/u?id=%7b%7b%20cell%20%7C%20url_encode%20%7d%7d">x</a>', "a&b", '<a href="/u?id=a%26b">x</a>'],
    ['<a href="/u?id={{%20cell%20}}">x</a>', "7", '<a href="/u?id=7">x</a>'],
  ])("%j with the cell %j is sent as its template means it", async (message, cell, html) => {
    expect(await htmlOf(message, cell)).toBe(html);
  });
});

describe("an attachment for each row", () => {
  const withFile = (...cells: string[]) =>
    `email,name,file\n${cells.map((cell) => `a@example.com,A,${cell}`).join("\n")}`;

  it("is the row's own file, and none for an empty cell", async () => {
    const { home, merge, mails } = club();
    home.write("statements/1.pdf", "one");
    await merge(withFile("1", ""), {
      attach: home.path("statements/{{file}}.pdf"),
      inline: home.path("statements/{{file}}.pdf"),
    });
    const file = { filename: "1.pdf", content: btoa("one") };
    expect((await mails()).map(({ attachments }) => attachments)).toEqual([
      [file, { ...file, cid: "1.pdf" }],
      undefined,
    ]);
  });

  it("names every row whose file is missing, and queues nothing", async () => {
    const { home, merge, mails } = club();
    home.write("statements/1.pdf", "one");
    const merging = merge(withFile("7", "1", "8"), { attach: home.path("statements/{{file}}.pdf"), skipInvalid: true });
    await expect(merging).rejects.toThrow(/row 2: cannot attach .*7.pdf: there is no such file; row 4: /);
    expect(await mails()).toEqual([]);
  });

  it.each([
    ["statements/{{file}}", "../secret.txt"],
    ["statements/{{file}}", "../statements-old/secret.txt"],
    ["statements/{{file}}", "link.txt"],
    ["statements/{{file}}", "up/secret.txt"],
    ["statements/{{file}}", "sub/door/../secret.txt"],
    ["statements/s{{file}}.txt", "ub/../../secret"],
    ["statements/.{{file}}/secret.txt", "."],
    ["statements/{{file | raw}}", "../secret.txt"],
    ["{{file}}", "ABSOLUTE"],
  ])("cannot leave the folder of %s by %s", async (template, cell) => {
    const { home, merge } = club();
    for (const name of ["statements/sub/a.txt", "statements-old/secret.txt", "secret.txt"]) home.write(name, "text");
    symlinkSync("../secret.txt", home.path("statements/link.txt"));
    symlinkSync("..", home.path("statements/up"));
    symlinkSync("../../statements-old", home.path("statements/sub/door"));
    const attach = template.startsWith("{") ? template : `${home.dir}/${template}`;
    await expect(merge(withFile(cell.replace("ABSOLUTE", home.path("secret.txt"))), { attach })).rejects.toThrow(
      "it is outside",
    );
  });
});

it.each([
  ["NFC", "NFD"],
  ["NFD", "NFC"],
])("attaches the file whose name a cell spells in %s and the disk in %s", async (inCell, onDisk) => {
  const { home, merge, mails } = club();
  home.write(`Büro/${"Müller.txt".normalize(onDisk)}`, "hi");
  await merge(`email,name\nada@example.com,${"Müller".normalize(inCell)}\n`, {
    attach: home.path("Büro/{{name}}.txt"),
  });
  expect(await mails()).toMatchObject([{ attachments: [{ content: "aGk=" }] }]);
});
