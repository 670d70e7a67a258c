import { commandBesideBlocks, mailingBesideBlocks } from "./blocks.js";
import { burst, emptyBurst } from "./burst.js";
import { historyPage, type Page, waitingPage } from "./dashboard.js";
import { grepSearch, historySearch, pageBesideSearch } from "./history.js";
import { listenerIntake, postfixIntake } from "./intake.js";
import { commandTime, failuresUnderCap } from "./large-queue.js";
import { mailingMemory } from "./mailing.js";
import { addCommand, emptyScript, idleRun, idleRunWithSchedules, sendmailCommand } from "./start-up.js";
import { MAIL_FLAGS } from "./stock.js";
import { addRate, type Conditions, drain, type Trial } from "./trial.js";
import { extraRoundTrips, postfixRate, postfixWait, watchedWait } from "./waiting.js";
import { wholeRun } from "./whole-run.js";

/** Measures once, and throws if the work was not really done. */
export type Side = (conditions: Conditions) => Promise<number>;

export type Target = { atLeast: number } | { atMost: number };

export interface Peer {
  label: string;
  side: Side;
  /** For jobq's figure divided by this peer's. */
  target?: Target;
}

export interface Contest {
  name: string;
  work: string;
  unit: string;
  jobq: Side;
  peers: Peer[];
  /** For jobq's own figure, where it has no peer. */
  target?: Target;
  /** A count, not a time: it is taken once. */
  untimed?: boolean;
  /** Programs that are not on npm. */
  needs?: string[];
}

type Sizer = (jobs: number) => number;

const BULLMQ = "BullMQ, `appendfsync always`";
const PLAINJOB = "plainjob, `synchronous=FULL`";
const POOL = "a bare nodemailer pool";
const DURABLE_BULLMQ = { contender: "bullmq", server: "durable redis" } as const;
const RELAY_DELAY_MS = 20;
const API_DELAY_MS = 50;

export function contests(scale: number): Contest[] {
  const size: Sizer = (jobs) => Math.ceil(jobs * scale);
  return [
    startUp,
    largeQueue,
    mail,
    besidePostfix,
    mailings,
    blockList,
    fileStore,
    servers,
    dashboard,
    history,
  ].flatMap((group) => group(size));
}

function startUp(size: Sizer): Contest[] {
  const peers = [{ label: "an empty Node script", side: emptyScript, target: { atMost: 2.5 } }];
  const many = size(100_000);
  return [
    { name: "start-add", work: "`jobq add`", unit: "ms", jobq: addCommand(0), peers },
    {
      name: "start-sendmail",
      work: "`jobq sendmail`",
      unit: "ms",
      jobq: sendmailCommand,
      peers: [{ label: "`jobq add`", side: addCommand(0), target: { atMost: 1.1 } }],
    },
    {
      name: "start-idle",
      work: `Idle \`jobq run\`, ${count(many)} in history`,
      unit: "ms",
      jobq: idleRun(many),
      peers,
    },
    {
      name: "start-schedules",
      work: "Idle `jobq run`, 5 schedules",
      unit: "ms",
      jobq: idleRunWithSchedules,
      peers,
    },
    {
      name: "start-backlog",
      work: `\`jobq add\`, ${count(many)} waiting`,
      unit: "ms",
      jobq: addCommand(many),
      peers: [{ label: "the same with none", side: addCommand(0), target: { atMost: 1.2 } }],
    },
  ];
}

function largeQueue(size: Sizer): Contest[] {
  const stock = { jobs: size(100_000) };
  const stored = `${count(stock.jobs)} delayed`;
  const besideFew = (name: string, args: string[], atMost: number, jobs = 0): Contest => ({
    name: `large-${name}`,
    work: `\`jobq ${args.join(" ")}\`, ${stored}`,
    unit: "ms",
    jobq: commandTime(stock, args),
    peers: [{ label: `the same with ${jobs || "none"}`, side: commandTime({ jobs }, args), target: { atMost } }],
  });
  const [megabytes, adds] = [size(256), size(200)];
  return [
    besideFew("idle", ["run"], 1.5),
    {
      name: "large-key",
      work: `\`jobq add --key\`, ${stored}`,
      unit: "ms",
      jobq: commandTime(stock, ["add", "--key", "KEY"]),
      peers: [{ label: "the same with no key", side: commandTime(stock, ["add"]), target: { atMost: 2 } }],
    },
    besideFew("check", ["status", "--check"], 4),
    besideFew("show", ["show", "ID"], 4, 1),
    besideFew("list", ["list", "--limit", "20"], 4),
    {
      name: "large-burst",
      work: `${adds} \`jobq add\` at once beside a worker, ${stored}`,
      unit: "ms",
      jobq: burst(stock, adds),
      peers: [{ label: `${adds} empty Node scripts`, side: emptyBurst(adds), target: { atMost: 4 } }],
      needs: ["smtp-sink"],
    },
    {
      name: "large-memory",
      work: `Commands that need more than 512 MB of memory, on ${megabytes} MB of 1 KB jobs`,
      unit: "commands",
      jobq: failuresUnderCap({ megabytes }),
      peers: [],
      target: { atMost: 0 },
      untimed: true,
      needs: ["smtp-sink"],
    },
  ];
}

function mail(size: Sizer): Contest[] {
  const besidePool = (name: string, what: string, trial: Omit<Trial, "contender">, target: Target): Contest => ({
    name: `${name}-${trial.concurrency}`,
    work: `Send ${count(trial.jobs)} ${what}, concurrency ${trial.concurrency}`,
    unit: "jobs/s",
    jobq: drainRate({ ...trial, contender: "jobq" }),
    peers: [{ label: POOL, side: drainRate({ ...trial, contender: "pool" }), target }],
    needs: ["smtp-sink"],
  });
  const besideBoth = (concurrency: number): Contest => {
    const trial = { jobs: size(3000), concurrency, mail: {} };
    const contest = besidePool("mail", "mails", trial, { atLeast: 0.8 });
    const bullmq = { label: BULLMQ, side: drainRate({ ...trial, ...DURABLE_BULLMQ }), target: { atLeast: 1.2 } };
    return { ...contest, peers: [...contest.peers, bullmq], needs: ["smtp-sink", "redis-server"] };
  };
  const htmlOnly = { jobs: size(3000), concurrency: 1, mail: { htmlOnly: true } };
  const slowRelay = { jobs: size(200), concurrency: 8, mail: { delay: RELAY_DELAY_MS } };
  const slowApi = { jobs: size(2000), concurrency: 8, mail: { delay: API_DELAY_MS, api: true } };
  const wholeCommand: Contest = {
    name: "mail-command",
    work: `The whole \`jobq run\` on ${count(htmlOnly.jobs)} mails given as HTML alone`,
    unit: "ms",
    jobq: wholeRun({ ...htmlOnly, contender: "jobq" }),
    peers: [
      {
        label: "a bare nodemailer script",
        side: wholeRun({ ...htmlOnly, contender: "pool" }),
        target: { atMost: 1.25 },
      },
    ],
    needs: ["smtp-sink"],
  };
  return [
    ...[1, 8].map(besideBoth),
    besidePool("mail-slow", `mails, ${RELAY_DELAY_MS} ms a reply`, slowRelay, { atLeast: 0.85 }),
    wholeCommand,
    {
      name: "mail-api",
      work: `Send ${count(slowApi.jobs)} mails through an API, ${API_DELAY_MS} ms a reply, concurrency 8`,
      unit: "jobs/s",
      jobq: drainRate({ ...slowApi, contender: "jobq" }),
      peers: [
        { label: "a bare `fetch` loop", side: drainRate({ ...slowApi, contender: "pool" }), target: { atLeast: 0.9 } },
      ],
    },
  ];
}

function besidePostfix(size: Sizer): Contest[] {
  const [jobs, delay] = [size(2000), RELAY_DELAY_MS];
  const needs = ["smtp-sink", "postfix"];
  return [
    {
      name: "postfix-backlog",
      work: `Send ${count(jobs)} mails, ${delay} ms a reply, 20 connections`,
      unit: "jobs/s",
      jobq: drainRate({ contender: "jobq", jobs, concurrency: 20, mail: { delay } }),
      peers: [{ label: "Postfix", side: postfixRate(jobs, delay), target: { atLeast: 1 } }],
      needs,
    },
    {
      name: "postfix-wait",
      work: "From the printed id to the relay, under `--watch`",
      unit: "ms",
      jobq: watchedWait,
      peers: [{ label: "Postfix, from the start of `sendmail`", side: postfixWait, target: { atMost: 1 } }],
      needs,
    },
    ...[1, 20].map((connections) => ({
      name: `postfix-intake-${connections}`,
      work: `Take ${count(jobs)} mails from \`smtp-source\`, concurrency ${connections}`,
      unit: "jobs/s",
      jobq: listenerIntake(jobs, connections),
      peers: [{ label: "Postfix", side: postfixIntake(jobs, connections), target: { atLeast: 1 } }],
      needs: ["smtp-source", "postfix"],
    })),
  ];
}

function mailings(size: Sizer): Contest[] {
  const [jobs, rows, delay] = [size(2000), size(5000), RELAY_DELAY_MS];
  // A smaller mailing would end before the last wait was timed.
  const long = Math.max(4000, size(20_000));
  const needs = ["smtp-sink"];
  const oneAtATime = drainRate({ contender: "jobq", jobs: size(100), mail: { delay } });
  return [
    {
      name: "mailing-rate",
      work: `Send ${count(jobs)} mails, ${delay} ms a reply, in \`bulk\` with the defaults`,
      unit: "jobs/s",
      jobq: drainRate({ contender: "jobq", jobs, mail: { delay, bulk: true } }),
      peers: [{ label: "jobq on one connection", side: oneAtATime, target: { atLeast: 6 } }],
      needs,
    },
    {
      name: "mailing-wait",
      work: `What a mailing of ${count(long)} adds to a single mail's wait, ${delay} ms a reply`,
      unit: "round trips",
      jobq: extraRoundTrips(long, delay),
      peers: [],
      target: { atMost: 3 },
      needs,
    },
    {
      name: "mailing-memory",
      work: `Peak memory. Queue and send ${count(rows)} rows with a 200 KB file each`,
      unit: "MB",
      jobq: mailingMemory(rows, 200 * 1024),
      peers: [],
      target: { atMost: 512 },
      untimed: true,
      needs,
    },
  ];
}

function blockList(size: Sizer): Contest[] {
  const [blocked, rows] = [size(100_000), size(10_000)];
  const besideNone = (name: string, work: string, side: (blocked: number) => Side, atMost: number): Contest => ({
    name: `blocks-${name}`,
    work: `${work}, ${count(blocked)} blocked`,
    unit: "ms",
    jobq: side(blocked),
    peers: [{ label: "the same with none", side: side(0), target: { atMost } }],
  });
  const mailing = besideNone(
    "mailing",
    `Queue and send ${count(rows)} rows`,
    (many) => mailingBesideBlocks(rows, many),
    1.1,
  );
  // These two should take no longer at all. The margin is for the noise between two runs of the same command.
  return [
    { ...mailing, needs: ["smtp-sink"] },
    besideNone("add", "`jobq add`", (many) => commandBesideBlocks(["add", ...MAIL_FLAGS], many), 1.05),
    besideNone("idle", "Idle `jobq run`", (many) => commandBesideBlocks(["run"], many), 1.05),
  ];
}

function fileStore(size: Sizer): Contest[] {
  const single = { jobs: size(10_000), concurrency: 1 };
  const parallel = { jobs: size(20_000), concurrency: 32 };
  const batch = { jobs: size(100_000) };
  const shared = { unit: "jobs/s", needs: ["redis-server"] };
  return [
    {
      ...shared,
      name: "file-1",
      work: noOps("File", single),
      jobq: drainRate({ ...single, contender: "jobq" }),
      peers: [
        { label: BULLMQ, side: drainRate({ ...single, ...DURABLE_BULLMQ }), target: { atLeast: 1.5 } },
        { label: PLAINJOB, side: drainRate({ ...single, contender: "plainjob" }), target: { atLeast: 1 } },
      ],
    },
    {
      ...shared,
      name: "file-32",
      work: noOps("File", parallel),
      jobq: drainRate({ ...parallel, contender: "jobq" }),
      peers: [{ label: BULLMQ, side: drainRate({ ...parallel, ...DURABLE_BULLMQ }), target: { atLeast: 1.5 } }],
    },
    {
      name: "file-syncs",
      work: `Syncs. ${noOps("File", single)}`,
      unit: "a job",
      jobq: drain({ ...single, contender: "jobq", countSyncs: true }, ({ syncs }) => syncs / single.jobs),
      peers: [],
      // One for each job. The hundredth is for the run's own: its first claim, and the checkpoint when it ends.
      target: { atMost: 1.01 },
      untimed: true,
    },
    {
      ...shared,
      name: "batch",
      work: `Add ${count(batch.jobs)} jobs in one batch`,
      jobq: addRate({ ...batch, contender: "jobq" }),
      peers: [
        { label: BULLMQ, side: addRate({ ...batch, ...DURABLE_BULLMQ }), target: { atLeast: 1.5 } },
        { label: PLAINJOB, side: addRate({ ...batch, contender: "plainjob" }), target: { atLeast: 1 } },
      ],
    },
  ];
}

function servers(size: Sizer): Contest[] {
  const redis = { jobs: size(20_000), concurrency: 32, server: "redis" } as const;
  const postgres = { jobs: size(10_000), concurrency: 32, server: "postgres" } as const;
  const graphile = drainRate({ ...postgres, contender: "graphile" });
  const bullmq = drainRate({ ...redis, contender: "bullmq" });
  return [
    {
      name: "redis",
      work: noOps("Redis", redis),
      unit: "jobs/s",
      jobq: drainRate({ ...redis, contender: "jobq" }),
      peers: [{ label: "BullMQ, neither with persistence", side: bullmq, target: { atLeast: 1 } }],
      needs: ["redis-server"],
    },
    {
      name: "postgres",
      work: noOps("PostgreSQL", postgres),
      unit: "jobs/s",
      jobq: drainRate({ ...postgres, contender: "jobq" }),
      peers: [{ label: "Graphile Worker", side: graphile, target: { atLeast: 1 } }],
      needs: ["postgres"],
    },
  ];
}

function dashboard(size: Sizer): Contest[] {
  const many = size(100_000);
  const besideFew = (name: string, work: string, side: (jobs: number) => Side): Contest => ({
    name: `web-${name}`,
    work,
    unit: "ms",
    jobq: side(many),
    peers: [{ label: "100 jobs", side: side(100), target: { atMost: 3 } }],
  });
  const stored = (name: string, what: string, page: Page): Contest =>
    besideFew(name, `${what}, ${count(many)} stored`, (jobs) => waitingPage(jobs, page));
  return [
    stored("overview", "The overview", (jobs) => ["./", `<b>${count(jobs)}</b>`]),
    stored("jobs", "The first page of jobs", () => ["jobs", "Send Email"]),
    stored("job", "The page of the last job", (_, lastId) => [`job?id=${lastId}`, "Timeline"]),
    besideFew("history", `The first page of history, ${count(many)} finished`, historyPage),
  ];
}

function history(size: Sizer): Contest[] {
  const mails = size(1_000_000);
  return [
    {
      name: "history-to",
      work: `\`jobq history --to\`, ${count(mails)} mails in the history`,
      unit: "ms",
      jobq: historySearch(mails),
      peers: [{ label: "`grep -F` over the same files", side: grepSearch(mails), target: { atMost: 5 } }],
    },
    {
      name: "history-web",
      work: `The first page of jobs, while the dashboard searches ${count(mails)} mails`,
      unit: "ms",
      jobq: pageBesideSearch(mails, true),
      peers: [{ label: "the same with no search", side: pageBesideSearch(mails, false), target: { atMost: 3 } }],
    },
  ];
}

function drainRate(trial: Trial): Side {
  return drain(trial, ({ seconds }) => trial.jobs / seconds);
}

function noOps(driver: string, { jobs, concurrency }: { jobs: number; concurrency: number }): string {
  return `${driver} driver, ${count(jobs)} no-op jobs, concurrency ${concurrency}`;
}

function count(jobs: number): string {
  return jobs.toLocaleString("en");
}
