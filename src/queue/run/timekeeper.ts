// Adds the jobs that jobq adds by itself: those of schedules, and notices. It works beside the worker and needs none
// of its queues, so it is on time while every slot is taken, and in a run that the run gate has shut out.

import { faultOf } from "../../config/faults.js";
import { stampOf } from "../../config/file-stamps.js";
import { outputRecipients } from "../../config/schedules.js";
import type { Connection } from "../../jobs/connection/connection.js";
import { urgentQueueOf } from "../../jobs/connection/queues.js";
import { RUN_EXPECTED_WITHIN_MS } from "../../jobs/connection/recent-run.js";
import type { Scope } from "../../jobs/connection/scope.js";
import type { CompleteDriver } from "../../model/complete-driver.js";
import type { Queues } from "../../model/driver.js";
import { inheritNews } from "../../monitor/notices/inherited.js";
import { isCalm, noteNews, serveChannel } from "../../monitor/notices/notices.js";
import { channelsOf } from "../../monitor/notices/state.js";
import type { HealthCondition } from "../../monitor/status/health/condition.js";
import { readStatus } from "../../monitor/status/status.js";
import { belongsHere, checkedSchedule, jobQueueOf } from "../../schedules/definition.js";
import type { ScheduleEvent } from "../../schedules/event.js";
import { definitionOf, homeName, nextStep, SCHEDULE_NOTE, scheduleNote } from "../../schedules/state.js";
import { EVERY_QUEUE } from "../../state/keys.js";
import { LastRuns } from "../../state/last-runs.js";
import { Notes } from "../../state/notes.js";
import { MINUTE, SECOND } from "../../util/duration.js";
import { isJobqError, messageOf } from "../../util/errors.js";
import { mutex } from "../../util/promises.js";
import { isRecent } from "../../util/time.js";
import type { Verdict } from "../../worker/verdict.js";
import type { Tasks } from "../tasks.js";
import type { EventDispatcher } from "./events.js";
import type { LiveTasks } from "./live-tasks.js";

/** How often the clock is compared with the next due time. A timer for that time would miss a clock that is set. */
const TICK_MS = SECOND / 2;
/** How often the notes are read when nothing is due, to learn what other runs have left there. */
const POLL_INTERVAL_MS = 10 * SECOND;
/** How often a run that goes on reads the queue's health for notices. A plain run also does when it ends. */
const HEALTH_INTERVAL_MS = 30 * SECOND;
/** Jobs that fail together should share a notice. A plain run also adds one when it ends. */
const GATHER_MS = { watching: 2 * SECOND, plain: MINUTE };

type Setup = Pick<Connection<Tasks>, "config" | "capabilities" | "settings" | "tasks">;

interface SchedulerObserver {
  scheduled(event: ScheduleEvent): void;
  /** A schedule could not be served. The others are. */
  failed(error: unknown): void;
}

export class Timekeeper {
  readonly #connection: Connection<Tasks>;
  readonly #driver: CompleteDriver;
  readonly #queues: Queues;
  readonly #events: EventDispatcher;
  readonly #live: LiveTasks | undefined;
  readonly #gatherFor: number;
  readonly #oneAtATime = mutex();
  /** Each fault is reported once under the same settings. */
  readonly #reported = new Set<string>();
  #version = 0;
  #pollAt = 0;
  /** Not at the start: what was amiss before this run may be mended by it. */
  #healthReadAt = Date.now();
  #hasAdded = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(connection: Connection<Tasks>, { driver, queues }: Scope, events: EventDispatcher, live?: LiveTasks) {
    this.#connection = connection;
    this.#driver = driver;
    this.#queues = queues;
    this.#events = events;
    this.#live = live;
    this.#gatherFor = live ? GATHER_MS.watching : GATHER_MS.plain;
  }

  async start(signal: AbortSignal): Promise<void> {
    const { capabilities, settings } = this.#connection;
    if (!capabilities.storesJobs || signal.aborted) return;
    const stamp = stampOf([settings.configPath]);
    // Stop once config.json has changed under a run that does not reload it: it would undo the plans of newer runs.
    const isOutdated = (): boolean => signal.aborted || (!this.#live && stampOf([settings.configPath]) !== stamp);
    await this.#live?.refresh();
    await this.#poll();
    this.#timer = setInterval(() => this.#isPollDue && !isOutdated() && this.#poll(), TICK_MS).unref();
  }

  async stop(): Promise<void> {
    clearInterval(this.#timer);
    this.#timer = undefined;
    await this.#oneAtATime(async () => undefined);
  }

  readonly beforeSettling = (verdicts: readonly Verdict[]): Promise<void> | undefined => {
    const setup = this.#setup();
    const noting = noteNews(setup, this.#driver, verdicts)?.then(() => {
      this.#pollAt = Math.min(this.#pollAt, Date.now() + this.#gatherFor);
    });
    const toMail = verdicts.filter((verdict) => outputRecipients(setup.settings, verdict.job, verdict.result));
    return toMail.length === 0 ? noting : Promise.resolve(noting).then(() => this.#mailOutput(setup, toMail));
  };

  /**
   * Adds the last notices, and returns whether jobs were added since it was last called.
   * Schedules are left to the next run, or a frequent one would keep this run going.
   */
  readonly beforeEnding = async (): Promise<boolean> => {
    if (this.#setup().settings.notify && this.#connection.capabilities.storesJobs) {
      await this.#guarded(async () => this.#serveNotices(await Notes.read(this.#driver), 0, true));
    }
    const hasAdded = this.#hasAdded;
    this.#hasAdded = false;
    return hasAdded;
  };

  async #mailOutput(setup: Setup, verdicts: readonly Verdict[]): Promise<void> {
    const { mailOutput } = await import("../../monitor/notices/output.js");
    const queue = this.#noticeQueue(await Notes.read(this.#driver));
    // A mail that cannot be added must not keep a job's result from being stored.
    for (const verdict of verdicts) await mailOutput(setup, this.#driver, queue, verdict).catch(this.#report);
    this.#hasAdded = true;
  }

  #setup(): Setup {
    if (!this.#live) return this.#connection;
    const { config, capabilities } = this.#connection;
    return { config, capabilities, ...this.#live.current };
  }

  get #isPollDue(): boolean {
    const { schedules, notify } = this.#setup().settings;
    const wait = this.#pollAt - Date.now();
    // Ignore a wait beyond the interval: the clock moved back.
    const isDue = (schedules.size > 0 || notify !== undefined) && (wait <= 0 || wait > POLL_INTERVAL_MS);
    return isDue || this.#version !== (this.#live?.version ?? 0);
  }

  #poll(): Promise<void> {
    const version = this.#live?.version ?? 0;
    if (version !== this.#version) this.#reported.clear();
    this.#version = version;
    this.#pollAt = Date.now() + POLL_INTERVAL_MS;
    return this.#guarded(async () => {
      const notes = await Notes.read(this.#driver);
      await inheritNews(notes, this.#queues);
      const nextAt = await serveSchedules(this.#setup(), this.#driver, notes, {
        scheduled: (event) => {
          this.#hasAdded ||= event.outcome === "added" && this.#timer !== undefined;
          this.#events.emit("scheduled", event);
        },
        failed: this.#report,
      });
      this.#pollAt = Math.min(this.#pollAt, nextAt);
      await this.#serveNotices(notes, this.#gatherFor, !isRecent(this.#healthReadAt, HEALTH_INTERVAL_MS));
    });
  }

  async #serveNotices(notes: Notes, gatherFor: number, mayReadHealth: boolean): Promise<void> {
    const setup = this.#setup();
    // A wrong schedule or setting has no date of its own, so it lasts only from when the health is first read with it.
    const isAmiss = this.#reported.size + setup.tasks.faults.length > 0 || !isCalm(setup, notes);
    const needsHealth = mayReadHealth && setup.settings.notify !== undefined && isAmiss;
    const health = (needsHealth && (await this.#readHealth(setup).catch(this.#report))) || undefined;
    const round = { setup, driver: this.#driver, notes, queue: this.#noticeQueue(notes), gatherFor, health };
    for (const channel of channelsOf(setup.settings)) {
      if (await serveChannel(channel, round).catch(this.#report)) this.#hasAdded = true;
    }
  }

  /** The urgent queue if any run takes it, and otherwise one that this run takes. */
  #noticeQueue(notes: Notes): string {
    const [urgent, main] = [urgentQueueOf(this.#connection), this.#connection.config.queue];
    const wasRun = (key: string): boolean => isRecent(new LastRuns(notes).at(key) ?? 0, RUN_EXPECTED_WITHIN_MS);
    if (!this.#queues || this.#queues.includes(urgent) || [urgent, EVERY_QUEUE].some(wasRun)) return urgent;
    return this.#queues.includes(main) ? main : (this.#queues[0] ?? main);
  }

  async #readHealth({ settings, tasks }: Setup): Promise<HealthCondition[]> {
    this.#healthReadAt = Date.now();
    return (await readStatus(this.#connection.under(settings, tasks))).health;
  }

  #guarded(work: () => Promise<void>): Promise<void> {
    return this.#oneAtATime(work).catch(this.#report);
  }

  /** No fault here stops the jobs. An outage is not reported, since the worker meets it too. */
  readonly #report = (error: unknown): void => {
    if (isJobqError(error) && ["UNAVAILABLE", "DAMAGED_QUEUE"].includes(error.code)) return;
    if (this.#reported.has(messageOf(error))) return;
    this.#reported.add(messageOf(error));
    this.#events.emit("warning", error instanceof Error ? error : new Error(messageOf(error)));
  };
}

/** Adds the jobs that are due, and returns when the next one is. While none is due, it only compares times. */
async function serveSchedules(
  setup: Setup,
  driver: CompleteDriver,
  notes: Notes,
  observer: SchedulerObserver,
): Promise<number> {
  let earliest = Number.POSITIVE_INFINITY;
  for (const name of setup.settings.schedules.keys()) {
    try {
      const schedule = checkedSchedule(setup, name);
      if (!belongsHere(setup, name)) continue;
      const note = scheduleNote(notes, name, jobQueueOf(schedule, setup));
      const own = definitionOf(schedule, setup.settings);
      if (nextStep(note.value, own, Date.now())) {
        const { Occurrences } = await import("../../schedules/occurrences.js");
        for await (const event of new Occurrences(schedule, notes, setup, driver).advance()) observer.scheduled(event);
      }
      if (note.value?.digest === own.digest) earliest = Math.min(earliest, note.value.nextAt ?? earliest);
    } catch (error) {
      observer.failed(error);
    }
  }
  await forgetRemoved(setup, notes);
  return earliest;
}

/** A schedule that is put back later is new, and does not catch up. Other homes on this queue may have other schedules. */
async function forgetRemoved(setup: Setup, notes: Notes): Promise<void> {
  const { settings } = setup;
  if (settings.skipped.length > 0) return;
  for (const name of notes.keys(SCHEDULE_NOTE)) {
    if (settings.schedules.has(name) || faultOf(settings, "schedules", name)) continue;
    const note = scheduleNote(notes, name);
    if (note.value?.owner === homeName(settings)) await note.swap(undefined);
  }
}
