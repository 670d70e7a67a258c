// Days of quotas, throttles and dead addresses in words that jobq does not know, on the file store and a simulated
// clock. The relay is a function that gives a reply code, since a case can take tens of thousands of tries.
import { expect, test } from "vitest";
import { Job } from "../../src/index.js";
import { Random } from "../torture/rig/random.js";
import { simulatedQueue } from "./support.js";

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const TRY = 50;

const atOnce = (count, fields = {}) => Array.from({ length: count }, () => ({ at: 0, ...fields }));
const spaced = (count, gap, fields = {}) => atOnce(count).map((_, place) => ({ at: place * gap + gap / 2, ...fields }));
const mailing = (count, isBad = (_) => false) =>
  atOnce(count).map((_, place) => ({ at: 0, queue: "bulk", bad: isBad(place) }));
function threeInAHundred() {
  const random = new Random(1);
  return () => random.between(0, 100) < 3;
}

/** Each relay refuses bad mail with a 550. This gives its answer to good mail: a code, or nothing to accept it. */
const takesAll = () => undefined;
const outage = (length, code) => (elapsed, mail) => (elapsed < length && !mail.local ? code : undefined);
function quota(size, windowStart, code) {
  const taken = [];
  return (elapsed) =>
    taken.length >= size && taken.at(-size) >= windowStart(elapsed) ? code : void taken.push(elapsed);
}
const perPeriod = (size, period, code) => quota(size, (elapsed) => elapsed - (elapsed % period), code);
const inAnyWindow = (size, length, code) => quota(size, (elapsed) => elapsed - length + 1, code);

// `every` is how often a run starts. The long cases have fewer runs than cron gives, to stay quick. A throttle
// that counts by the second has a watching run, which tries each deferred mail when it is due.
test.each([
  {
    name: "everything is refused for 10 days",
    mails: mailing(1000),
    relay: outage(10 * DAY, 550),
    every: 2 * HOUR,
    within: 11 * DAY,
  },
  {
    name: "a mail an hour is refused for a day",
    mails: spaced(48, HOUR),
    relay: outage(DAY, 554),
    every: 15 * MINUTE,
    within: 29 * HOUR,
  },
  {
    name: "480 mails meet 50 a day",
    mails: mailing(480),
    relay: perPeriod(50, DAY, 450),
    every: 2 * HOUR,
    within: 10 * DAY,
  },
  {
    name: "1,500 mails meet 100 a day",
    mails: [...mailing(1500), ...spaced(300, HOUR)],
    relay: perPeriod(100, DAY, 550),
    every: 3 * HOUR,
    within: 19 * DAY,
  },
  {
    name: "230 mails meet 100 a month",
    mails: [...mailing(230), ...spaced(20, 3 * DAY)],
    relay: perPeriod(100, 30 * DAY, 550),
    every: 12 * HOUR,
    within: 62 * DAY,
  },
  {
    name: "1,000 mails, 3% dead, meet 100 in any hour",
    mails: [...mailing(1000, threeInAHundred()), ...spaced(600, 17 * MINUTE)],
    relay: inAnyWindow(100, HOUR, 550),
    every: 30 * MINUTE,
    within: DAY,
    badFail: true,
  },
  {
    name: "102 mails meet 100 an hour",
    mails: mailing(102),
    relay: perPeriod(100, HOUR, 554),
    every: MINUTE,
    within: 80 * MINUTE,
  },
  {
    name: "120 an hour meet 100 in any hour",
    mails: spaced(1000, 30 * SECOND),
    relay: inAnyWindow(100, HOUR, 550),
    every: 5 * MINUTE,
    within: DAY,
  },
  {
    name: "2,000 mails meet 14 a second",
    mails: mailing(2000),
    relay: inAnyWindow(14, SECOND, 554),
    every: MINUTE,
    within: 20 * MINUTE,
    watch: true,
  },
  {
    name: "200 mails meet 1 a second",
    mails: mailing(200),
    relay: inAnyWindow(1, SECOND, 450),
    watch: true,
    every: MINUTE,
    within: 20 * MINUTE,
  },
  {
    name: "3% of a mailing are dead",
    mails: [...mailing(1000, threeInAHundred()), ...spaced(200, HOUR)],
    relay: takesAll,
    every: 30 * MINUTE,
    within: HOUR,
    badFail: true,
  },
  {
    name: "12 at each end of a mailing are dead",
    mails: [...mailing(124, (place) => place < 12 || place >= 112), ...spaced(200, HOUR)],
    relay: takesAll,
    every: 30 * MINUTE,
    within: HOUR,
    badFail: true,
  },
  {
    name: "150 bad mails stand before a good one",
    mails: [...atOnce(150, { bad: true }), ...atOnce(1)],
    relay: takesAll,
    every: MINUTE,
    within: 3 * MINUTE,
  },
  {
    name: "a newsletter is refused, and resets are not",
    mails: [...mailing(1000, () => true), ...spaced(100, 2 * HOUR)],
    relay: takesAll,
    every: HOUR,
    within: HOUR,
    badFail: true,
  },
  {
    name: "form spam comes every 10 minutes",
    mails: [...spaced(300, 10 * MINUTE, { bad: true }), ...spaced(24, 125 * MINUTE)],
    relay: takesAll,
    every: 5 * MINUTE,
    within: 20 * MINUTE,
  },
  {
    name: "one mail is refused in a busy shop",
    mails: [...atOnce(1, { bad: true }), ...spaced(200, HOUR)],
    relay: takesAll,
    every: 30 * MINUTE,
    within: 30 * MINUTE,
    badFail: true,
  },
  {
    name: "only local mail is taken for 6 hours",
    mails: [...spaced(12, 30 * MINUTE), ...spaced(72, 5 * MINUTE, { local: true })],
    relay: outage(6 * HOUR, 554),
    every: 5 * MINUTE,
    within: 10 * HOUR,
  },
])(
  "no good mail fails, and each goes once and in time, when $name",
  async ({ mails, relay, every, within, badFail, watch = false }) => {
    const start = Date.now();
    const waits = new Map();
    const { queue, run, advance } = simulatedQueue({
      answerMail({ job }) {
        advance(TRY);
        const mail = JSON.parse(job.data).plan;
        const elapsed = Date.now() - start;
        const code = mail.bad ? 550 : relay(elapsed, mail);
        if (code)
          return { kind: "deferred", code, reason: "no", refusal: { about: "unknown", reason: "no", advice: "" } };
        waits.set(job.id, waits.has(job.id) ? Infinity : elapsed - mail.at);
        return { kind: "done" };
      },
    });
    let toAdd = mails;
    const good = mails.filter(({ bad }) => !bad).length;
    const mustFail = badFail ? mails.length - good : 0;
    const end = Math.max(...mails.map(({ at }) => at)) + within + (badFail ? 6 * DAY : 0);
    let failed = 0;
    for (; (waits.size < good || failed < mustFail) && Date.now() - start <= end; advance(every)) {
      const due = toAdd.filter(({ at }) => at <= Date.now() - start);
      toAdd = toAdd.filter(({ at }) => at > Date.now() - start);
      const data = (mail) => ({ email: "ada@example.com", subject: "Hi", text: "Hi", plan: mail });
      await queue.addJobs(due.map((mail) => ({ job: new Job("Send Email", data(mail)), queue: mail.queue })));
      failed += (await run({ watch, deadline: watch ? Date.now() + within : Infinity })).failed;
      if (Date.now() - start < 5 * DAY) expect(failed).toBe(0);
    }
    expect([waits.size, failed]).toEqual([good, mustFail]);
    expect(Math.max(...waits.values())).toBeLessThanOrEqual(within);
  },
);
