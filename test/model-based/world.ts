// The real thing that a trial works on: a home with two connections, a relay, and handlers. They tell the model what they see.
import { onTestFinished } from "vitest";
import { QueueManager } from "../../src/index.js";
import { makeHome } from "../support/home.js";
import { startScriptedRelay } from "../support/scripted-relay.js";
import type { Random } from "../torture/rig/random.js";
import { BACKOFF, Model } from "./model.js";

/** How a relay refuses: at which step, and in which words. */
export const REFUSALS = [
  { step: "greeting", reply: "421 4.3.2 Service not available" },
  { step: "RCPT", reply: "451 4.3.0 Zorp" },
  { step: "RCPT", reply: "550 5.4.5 Daily sending quota exceeded" },
  { step: "dot", reply: "450 4.7.1 Zorp" },
  { step: "dot", reply: "554 5.7.1 Zorp" },
];

export const TASKS = ["Export", "Upload", "Report"];

export type World = Awaited<ReturnType<typeof makeWorld>>;

/** `name` keeps this trial's queues, keys and mailings apart from those of earlier trials on the same server. */
export async function makeWorld(connection, name: string, random: Random, advance: (ms: number) => Promise<void>) {
  const model = new Model();
  let labels = 0;

  /** While the relay is refusing, it refuses every mail or only those whose label is odd. */
  const refusalAt = (step: string, address = "") =>
    world.refusal?.step === step && (!world.refusal.isChoosy || /[13579]@/.test(address))
      ? world.refusal.reply
      : undefined;
  const relay = await startScriptedRelay({
    greeting() {
      model.mayHoldMail ||= refusalAt("greeting") !== undefined;
      return refusalAt("greeting");
    },
    RCPT({ address }) {
      const isDead = address.startsWith("dead");
      const reply = isDead ? "550 5.1.1 No such user" : refusalAt("RCPT", address);
      if (reply) model.answered(address, isDead ? "dead" : "deferred");
      return reply;
    },
    async dot({ recipients, raw }) {
      const reply = refusalAt("dot", recipients[0]);
      const label = /^Subject: (.*)$/m.exec(raw)[1];
      for (const address of recipients) model.answered(address, reply ? "deferred" : "sent", label);
      await world.whileInFlight?.(label);
      return reply;
    },
  });

  const handlerOf = (task: string) => ({
    attempts: 1000,
    backoff: [`${BACKOFF}ms`],
    handler({ label }, { fail }) {
      const outcome = world.tasksAreFlaky
        ? random.fork(`${task} ${label} ${Date.now()}`).pick(["done", "done", "retry", "fail"] as const)
        : "done";
      model.ran(task, label, outcome);
      if (outcome === "fail") fail("bad data");
      if (outcome === "retry") throw new Error("try again");
    },
  });
  const tasks = Object.fromEntries(TASKS.map((task) => [task, handlerOf(task)]));
  const own = connection.driver === "file" ? connection : { ...connection, queue: name };
  const other = connection.driver === "file" ? { driver: "database", url: "sqlite:other.sqlite" } : { driver: "file" };
  const home = makeHome({ env: relay.env, config: { connections: { own, other } } });
  const open = () => new QueueManager({ home: home.dir, tasks });

  const world = {
    name,
    model,
    random,
    home,
    relay,
    advance,
    open,
    manager: open(),
    /** Where the jobs are now. */
    connection: "own",
    get queue() {
      return world.manager.connection(world.connection);
    },
    refusal: undefined as { step: string; reply: string; isChoosy: boolean } | undefined,
    tasksAreFlaky: true,
    /** Called when the relay has a whole mail, before it answers. */
    whileInFlight: undefined as ((label: string) => Promise<void>) | undefined,
    newLabel: () => `job${++labels}`,
  };
  onTestFinished(() => world.manager.close());
  const driver = await world.queue.connection.driver();
  for (const [note, text] of await driver.readNotes()) await driver.swapNote(note, text, undefined);
  return world;
}
