// What a user would write in place of a queue: `node bare-script.js PLAN` sends the plan's mails through nodemailer.
const { openMailer } = require("./mailer.js");
const { payloads } = require("./payloads.js");

async function main(plan) {
  const mailer = openMailer({ ...plan, concurrency: 1 });
  for (const mail of payloads(plan.jobs, plan.mail.htmlOnly)) await mailer.send(mail);
  mailer.close();
}

main(JSON.parse(process.argv[2]));
