// The queue of an imaginary shop, for `npm start -- --web`. Today's mail really goes through the relay on loopback.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Job, JobQueue } from "../../src/index.js";
import { newJobId } from "../../src/model/job-id.js";
import { DAY, HOUR, MINUTE } from "../../src/util/duration.js";

const REFUSALS: [pattern: RegExp, code: number, reply: string][] = [
  [/^(acounts|former)/, 550, "5.1.1 No such user here"],
  [/^warehouse/, 452, "4.2.2 Mailbox is full, try again later"],
];

/** Options for the relay, which refuses a few addresses as a real one would. */
export const SHOP_RELAY = {
  onRcptTo({ address }, _session, reply) {
    const [, responseCode, text] = REFUSALS.find(([pattern]) => pattern.test(address)) ?? [];
    reply(text && Object.assign(new Error(text), { responseCode }));
  },
};

const printing = (steps: number, line: string) => [
  "sh",
  "-c",
  `for n in $(seq ${steps}); do echo "$(date +%T) ${line}"; sleep 1; done`,
];

const CONFIG = {
  tasks: {
    "Send Email": { rateLimit: "60/1m" },
    "Resize Photos": { command: printing(900, "resized product-$n.jpg ($n of 900)"), timeout: "1h", attempts: 1 },
    Backup: { command: ["echo", "wrote shop.tgz, 412 MB"] },
    Verify: { command: ["echo", "the archive is whole"] },
    "Sales Report": { command: printing(5, "added up region $n") },
  },
  schedules: {
    "Nightly backup": { cron: "0 2 * * *", task: "Backup", then: ["Verify"] },
    "Weekly sales report": { cron: "30 7 * * 1", task: "Sales Report" },
  },
};

const letter = (
  title: string,
  text: string,
) => `<div style="max-width:480px;margin:auto;font-family:sans-serif;color:#233">
<p style="padding:14px 20px;border-radius:8px;background:#14532d;color:#fff;font-weight:bold">Example Shop</p>
<h1 style="font-size:22px">${title}</h1><p>${text}</p>
<p><a href="https://shop.example.com/orders" style="color:#14532d">See your orders</a></p>
<p style="color:#566;font-size:13px">You get this mail because you have an account at shop.example.com.</p></div>`;

const mail = (email: string, subject: string, text: string, more = {}) =>
  new Job("Send Email", { email, subject, message: letter(subject, text), ...more });

const customer = (number: number) => `customer${number}@example.${["com", "org", "net"][number % 3]}`;

export async function stockShop(home: string, relay: Record<string, string>): Promise<void> {
  const variables = Object.entries({ ...relay, SMTP_FROM: "Example Shop <shop@example.com>" });
  writeFileSync(join(home, ".env"), variables.map(([name, value]) => `${name}="${value}"\n`).join(""), { mode: 0o600 });
  writeFileSync(join(home, "config.json"), JSON.stringify(CONFIG), { mode: 0o600 });
  const queue = new JobQueue({ home });
  await (await queue.connection.driver()).record?.(pastWeek().map((history) => ({ history })));

  const attachments = [{ filename: "invoice-20417.csv", content: Buffer.from("item,price\nTeapot,24.00\n") }];
  await queue.addJobs([
    {
      job: mail("acounts@example.org", "Invoice 20417", "Your invoice is attached. It is due in 30 days.", {
        cc: "purchasing@example.org",
        attachments,
      }),
      key: "invoice-20417",
    },
    { job: mail("warehouse@example.net", "Pick list for today", "There are 14 orders to pack.") },
    { job: mail(customer(31), "Your order is on its way", "It should be with you in two days."), key: "order-20431" },
    { job: mail(customer(12), "How was your order?", "We would like to hear from you."), delay: "3h" },
    { job: mail(customer(58), "Your basket is waiting", "We have kept it for you."), delay: "1d" },
  ]);
  await queue.runSchedule("Nightly backup");
  await queue.executeJobs();

  const rows = Array.from({ length: 640 }, (_, row) =>
    row === 7 ? "former-customer@example.com" : customer(row + 100),
  );
  const newsletter = {
    subject: "New this season",
    message: letter("New this season", "Come and see what has arrived."),
  };
  await queue.addMerge("Send Email", `email\n${rows.join("\n")}\n`, { mail: newsletter, mailing: "Season newsletter" });
  await queue.addJob(new Job("Resize Photos", { folder: "products", width: 1200 }), { queue: "media" });
  await queue.close();
}

/** Made-up history, oldest first: busy by day and quiet by night. */
function pastWeek() {
  const entries = [];
  for (let at = Date.now() - 7 * DAY, order = 17_000; at < Date.now() - MINUTE; order++) {
    const hasFailed = order % 61 === 0 && at < Date.now() - HOUR;
    const recipients = [customer(order % 97)];
    const message = `the relay refused ${recipients[0]} (550 5.1.1 No such user here)`;
    const ending = hasFailed
      ? { state: "failed", errors: [{ at, message }] }
      : { state: "done", reply: "250 OK: message queued" };
    entries.push({
      id: newJobId(),
      taskName: "Send Email",
      queue: "default",
      key: `order-${order}`,
      attempts: 1,
      createdAt: at - 20_000,
      finishedAt: at,
      recipients,
      ...ending,
    });
    const daylight = Math.sin((Math.PI * ((new Date(at).getHours() + 22) % 24)) / 24) ** 2;
    at += Math.round(HOUR / (6 + 48 * daylight + 10 * (1 + Math.sin(order / 23))));
  }
  return entries;
}
