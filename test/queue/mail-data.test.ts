import { mkdirSync, symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { Job } from "#dist/index";
import { ROOT, start } from "../support/command.js";
import { makeHome, relayForTest } from "../support/home.js";

const PROGRAM = `
import { Job, JobQueue, type MailData } from "jobq";
const mail = { email: "ada@example.com", subject: "Hi", message: "Hi" };
interface Invoice { bcc: string[]; subject: string; text: string; orderId: number }
declare const invoice: Invoice;
declare const anyTask: string;
const typed: MailData = { ...mail, attachments: [{ filename: "a.bin", content: new Uint8Array(1) }] };

await new JobQueue().addJob(new Job("Send Email", { ...mail, ownField: 1 }), { key: "k", replace: true });
await new JobQueue<{ Pay: { cents: number } }>().addJobs([new Job("Pay", { cents: 1 })]);
export const orderId: number = new Job("Send Email", invoice).getTaskData().orderId;
new Job("Send Email", typed);
new Job(anyTask, 7);
// @ts-expect-error no recipient
new Job("Send Email", { subject: "Hi", message: "Hi" });
// @ts-expect-error no body
new Job("Send Email", { email: "ada@example.com", subject: "Hi" });
// @ts-expect-error "to" is a slip for "email"
new Job("Send Email", { ...mail, to: "bob@example.com" });
// @ts-expect-error not an address
new Job("Send Email", { ...mail, cc: 7 });
// @ts-expect-error a job cannot read a file
new Job("Send Email", { ...mail, attachments: [{ filename: "a", path: "/a" }] });
// @ts-expect-error a program's own types still apply
await new JobQueue<{ Pay: { cents: number } }>().addJob(new Job("Pay", { cents: "1" }));
`;

test("the compiler checks a mail's data, and allows a program's own fields", { timeout: 90_000 }, async () => {
  const home = makeHome();
  mkdirSync(home.path("node_modules"));
  symlinkSync(ROOT, home.path("node_modules/jobq"));
  const flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--lib", "es2022"];
  const types = ["--types", "node", "--typeRoots", `${ROOT}node_modules/@types`];
  const args = [...flags, ...types, home.write("program.mts", PROGRAM)];
  expect(await start(`${ROOT}node_modules/.bin/tsc`, args, { cwd: home.dir }).ended).toMatchObject({
    code: 0,
    stdout: "",
  });
});

test("an attachment can be a Buffer", async () => {
  const relay = await relayForTest();
  const content = Buffer.from([9, 0, 255, 13, 10, 9]).subarray(1, 5);
  const mail = { email: "ada@example.com", subject: "Hi", text: "Hi", attachments: [{ filename: "a.bin", content }] };
  await new Job("Send Email", mail).execute({ home: makeHome({ env: relay.env }).dir });
  expect(relay.mails[0].parsed.attachments[0].content).toEqual(content);
});
