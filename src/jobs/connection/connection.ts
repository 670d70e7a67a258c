import { realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { isQueueName } from "../../codec/fields.js";
import { isBackup } from "../../config/backup.js";
import { EVERY_SETTING, faultOf } from "../../config/faults.js";
import type { Settings } from "../../config/settings.js";
import { connectionConfig } from "../../config/settings.js";
import { declaredFor } from "../../drivers/capabilities.js";
import { completeDriver } from "../../drivers/complete.js";
import { locateQueue } from "../../drivers/file/disk.js";
import { FileDriver } from "../../drivers/file/driver.js";
import { nullDriver, syncDriver } from "../../drivers/unstored.js";
import { type Capabilities, capabilitiesOf } from "../../model/capabilities.js";
import { nextStepOf } from "../../model/chain.js";
import type { CompleteDriver } from "../../model/complete-driver.js";
import type { ConnectionConfig, Connector, Driver, Queues } from "../../model/driver.js";
import type { JobRecord } from "../../model/job.js";
import { setMainQueue } from "../../state/notes.js";
import { messageOf, SettingsError, UsageError, unlessThrows } from "../../util/errors.js";
import { isWithin } from "../../util/files.js";
import { nearestOrAll } from "../../util/nearest.js";
import { isObject } from "../../util/objects.js";
import { shellWord } from "../../util/text.js";
import { runOnce } from "../../worker/running-job.js";
import { removalOf } from "../../worker/verdict.js";
import type { KnownTasks } from "./known-tasks.js";
import { ownQueuesOf, queueNamed } from "./queues.js";
import { hasRecentRun } from "./recent-run.js";

export type ConnectorFactory = () => Connector | Promise<Connector>;

/** What the connections of one manager share. */
export interface ManagerContext<Tasks extends KnownTasks = KnownTasks> {
  readonly settings: Settings;
  readonly tasks: Tasks;
  readonly connectors: ReadonlyMap<string, ConnectorFactory>;
  readonly lockFreeReads?: boolean;
  /** Tells whatever added these jobs, such as a schedule, that they were removed. */
  markRemoved(driver: CompleteDriver, addedIds: readonly string[]): Promise<void>;
}

type Connect = (config: ConnectionConfig, context: ManagerContext) => Driver | Promise<Driver>;

/** Server drivers are loaded on use, so that they cost nothing at start-up. */
const BUILT_IN = new Map<string, Connect>(
  Object.entries({
    file: (config, context) => openFile(config.path as string, config, context),
    null: nullDriver,
    sync: (_, { tasks }) => syncDriver((jobs) => runAtOnce(jobs, tasks)),
    database: async (config) => (await import("../../drivers/database/driver.js")).connectDatabase(config),
    redis: async (config) => (await import("../../drivers/redis/driver.js")).connectRedis(config),
    beanstalkd: async (config, context) =>
      (await import("../../drivers/beanstalkd/driver.js")).connectBeanstalkd(config, await openLedger(config, context)),
    sqs: async (config, context) =>
      (await import("../../drivers/sqs/driver.js")).connectSqs(config, await openLedger(config, context)),
  } satisfies Record<string, Connect>),
);

/** A named connection. Its driver is made on first use, and again after a `close`. */
export class Connection<Tasks extends KnownTasks = KnownTasks> {
  readonly config: ConnectionConfig;
  readonly settings: Settings;
  readonly tasks: Tasks;
  readonly markRemoved: ManagerContext["markRemoved"];
  readonly #context: ManagerContext<Tasks>;
  #driver: Promise<CompleteDriver> | undefined;
  #capabilities: Capabilities;

  constructor(
    context: ManagerContext<Tasks>,
    name: string = context.settings.defaultConnection,
    config = connectionConfig(context.settings, name),
  ) {
    this.#context = context;
    this.settings = context.settings;
    this.tasks = context.tasks;
    this.markRemoved = context.markRemoved;
    this.config = config;
    this.#capabilities = capabilitiesOf({ capabilities: declaredFor(this.config) });
  }

  /** Known without opening anything. For a driver of the user's own, these are the defaults until `driver()` resolves. */
  get capabilities(): Capabilities {
    return this.#capabilities;
  }

  /** Opens a driver of the user's own, so that a job that is drafted next can go to its urgent or bulk queue. */
  async learnCapabilities(): Promise<void> {
    if (!declaredFor(this.config)) await this.driver();
  }

  driver(): Promise<CompleteDriver> {
    this.#driver ??= connectIfMeant(this.config, this.#context).then(
      (driver) => {
        this.#capabilities = driver.capabilities;
        if (!this.#capabilities.coversEveryQueue) setMainQueue(driver, this.config.queue);
        return driver;
      },
      (error: unknown) => {
        this.#driver = undefined;
        throw error;
      },
    );
    return this.#driver;
  }

  /** The driver, and the queues that a command touches: those it names, or else the connection's own. */
  async scope(named?: string | readonly string[]): Promise<{ driver: CompleteDriver; queues: Queues; isAll: boolean }> {
    const names = typeof named === "string" ? named.split(",").map((name) => name.trim()) : named;
    const bad = names?.length === 0 ? "" : names?.find((name) => !isQueueName(name));
    if (bad !== undefined) throw new UsageError(`${JSON.stringify(bad)} is not the name of a queue`);
    const driver = await this.driver();
    const queues = names ? [...new Set(names.map((name) => queueNamed(name, this)))] : ownQueuesOf(this);
    return { driver, queues, isAll: names === undefined };
  }

  /** The home's other connections, less any whose settings are wrong. The caller closes those that it uses. */
  others(): Connection[] {
    const names = [...new Set(["file", ...this.settings.connections.keys()])];
    return names.flatMap((name) =>
      name === this.config.name ? [] : (unlessThrows(() => new Connection(this.#context, name)) ?? []),
    );
  }

  /** This connection as a watching run has it after a reload. It borrows the open driver, and is not to be closed. */
  under(settings: Settings, tasks: Tasks): Connection<Tasks> {
    const reloaded = new Connection({ ...this.#context, settings, tasks }, this.config.name, this.config);
    reloaded.#driver = this.#driver;
    reloaded.#capabilities = this.#capabilities;
    return reloaded;
  }

  async close(): Promise<void> {
    const opening = this.#driver;
    this.#driver = undefined;
    await (await opening?.catch(() => undefined))?.close();
  }
}

/** A settings file that cannot be parsed may choose any queue. Then only one that is named, or in use, is opened. */
async function connectIfMeant(config: ConnectionConfig, context: ManagerContext): Promise<CompleteDriver> {
  const { settings } = context;
  if (isBackup(settings.home)) refuseLiveQueue(config);
  const driver = completeDriver(await connect(config, context));
  const fault = faultOf(settings, EVERY_SETTING);
  const isNamed = settings.file !== undefined && config.path === settings.file;
  if (!fault || isNamed || (await hasRecentRun(driver).catch(() => false))) return driver;
  await driver.close();
  throw new SettingsError(fault.message, "No job was touched. Correct it, or name the queue file with --file.");
}

/** A backup has the settings of the live home, so it opens only the queue files that it holds, which are paused. */
function refuseLiveQueue({ name, driver, path, home }: ConnectionConfig): void {
  if (driver === "file" && isWithin(realpathSync.native(home), locateQueue(String(path)))) return;
  const [what, cure] =
    driver === "file"
      ? [`the queue file ${path}`, "Check --file and JOBQ_FILE."]
      : [`the connection "${name}"`, `To put it to work: jobq resume --home ${shellWord(home)}`];
  throw new SettingsError(
    `${home} is a backup that was never resumed, so it does not open ${what}`,
    `No job was touched. ${cure}`,
  );
}

async function connect(config: ConnectionConfig, context: ManagerContext): Promise<Driver> {
  const { settings, connectors } = context;
  const path = settings.connectors.get(config.driver);
  const factory =
    connectors.get(config.driver) ?? (path === undefined ? undefined : await loadConnector(path, settings));
  if (factory) return (await factory()).connect(config);
  const builtIn = BUILT_IN.get(config.driver);
  if (builtIn) return builtIn(config, context);
  const fault = faultOf(settings, "connectors", config.driver);
  if (fault) throw fault;
  const known = [...BUILT_IN.keys(), ...connectors.keys(), ...settings.connectors.keys()];
  throw new SettingsError(
    `the connection "${config.name}" has the unknown driver "${config.driver}"; ${nearestOrAll(config.driver, known)}`,
    `No job was touched. A driver of your own goes under "connectors" in ${settings.configPath}`,
  );
}

async function loadConnector(path: string, { home, untrustedConfigError }: Settings): Promise<ConnectorFactory> {
  if (untrustedConfigError) throw untrustedConfigError;
  const file = resolve(home, path);
  const advice = "No job was touched. Its default export must be () => ({ connect: (config) => driver }).";
  const { importFile }: typeof import("../../util/import-file.js") = createRequire(import.meta.filename)(
    "#dist/import-file",
  );
  const loaded = await importFile(file).catch((error: unknown) => {
    throw new SettingsError(`cannot load the connector ${file}: ${messageOf(error)}`, advice, { cause: error });
  });
  // A module that was compiled from ESM to CommonJS has its default export one level down.
  const exported = (isObject(loaded.default) && loaded.default.default) || loaded.default || loaded;
  if (typeof exported === "function") return exported as ConnectorFactory;
  if (isObject(exported) && typeof exported.connect === "function") return () => exported as object as Connector;
  throw new SettingsError(`${file} exports no connector`, advice);
}

function openFile(path: string, config: ConnectionConfig, { lockFreeReads, tasks }: ManagerContext): Driver {
  return new FileDriver(path, config, lockFreeReads, (job, at) =>
    removalOf(job, tasks.find(job.taskName), at, "removedByEdit"),
  );
}

function runAtOnce(jobs: readonly JobRecord[], tasks: KnownTasks): Promise<void> {
  return tasks.use(async () => {
    for (const job of jobs) {
      for (let step: JobRecord | undefined = job; step; step = nextStepOf(step, Date.now())) await runOnce(step, tasks);
    }
  });
}

/**
 * Opens the driver in which a broker keeps its failed jobs, keys, history and notes.
 * A ledger on file gets a file of its own, since a run on jobs.json takes every queue.
 */
async function openLedger(broker: ConnectionConfig, context: ManagerContext): Promise<Driver> {
  const config = connectionConfig(context.settings, (broker.ledger as string | undefined) ?? "file");
  if (config.driver === "file")
    return openFile(join(broker.home, `ledger-${encodeURIComponent(broker.name)}.json`), config, context);
  const isBroker = declaredFor(config)?.listsWaitingJobs === false;
  const { mainQueueInLedger } = await import("../../drivers/broker/ledger.js");
  const driver = isBroker ? undefined : await connect({ ...config, queue: mainQueueInLedger(broker) }, context);
  // On a cluster a key belongs to a queue, which a broker does not always name.
  if (driver?.record && config.cluster !== true) return driver;
  await driver?.close();
  throw new SettingsError(
    `the connection "${config.name}" cannot keep the ledger of "${broker.name}"`,
    'No job was touched. Set "ledger" to a database or redis connection, or leave it out to use a file in the home.',
  );
}
