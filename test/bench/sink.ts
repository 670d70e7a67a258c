import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Server } from "node:net";
import { join } from "node:path";
import { freePort } from "../support/ports.js";
import { findProgram } from "../support/programs.js";
import { until } from "../support/wait.js";
import { Traffic } from "./traffic.js";

const LOOPBACK = "127.0.0.1";

export interface Sink {
  port: number;
  /** Seen only where a delay was given, which may be 0. */
  traffic: Traffic;
  /** By smtp-sink's own counter. */
  received(): Promise<number>;
  stop(): Promise<void>;
}

/** Postfix's smtp-sink: a relay that takes every mail and keeps none. `delay` holds back each of its replies. */
export async function startSink(folder: string, delay?: number): Promise<Sink> {
  const port = await freePort();
  const account = process.getuid?.() === 0 ? ["-u", "nobody"] : [];
  // The counter is printed after each mail. Through a pipe, that would wake this process each time.
  const counters = join(folder, "smtp-sink.log");
  const log = openSync(counters, "w");
  const args = ["-4", "-c", ...account, `${LOOPBACK}:${port}`, "256"];
  const child = spawn(findProgram("smtp-sink") as string, args, { stdio: ["ignore", log, "inherit"] });
  const exited = once(child, "exit");
  closeSync(log);
  await until(() => {
    if (child.exitCode !== null) throw new Error(`smtp-sink exited with ${child.exitCode}`);
    return greets(port);
  });
  const traffic = new Traffic();
  const proxy = delay === undefined ? undefined : await startDelayingProxy(port, delay, traffic);
  return {
    traffic,
    port: proxy ? (proxy.address() as AddressInfo).port : port,
    async received() {
      // It does one thing at a time, so by its next greeting it has counted every mail that it accepted.
      await greets(port);
      return Number(readFileSync(counters, "latin1").split("mesg=").at(-1));
    },
    async stop() {
      proxy?.close();
      child.kill();
      await exited;
    },
  };
}

async function greets(port: number): Promise<boolean> {
  const socket = connect(port, LOOPBACK);
  const greeted = await once(socket, "data").then(Boolean, () => false);
  socket.destroy();
  return greeted;
}

async function startDelayingProxy(port: number, delay: number, traffic: Traffic): Promise<Server> {
  const later = (step: () => void) => (delay === 0 ? step() : setTimeout(step, delay));
  const proxy = createServer({ noDelay: true }, (client) => {
    const relay = connect({ port, host: LOOPBACK, noDelay: true });
    client.on("error", () => relay.destroy()).pipe(relay);
    client.on("data", traffic.connected());
    // Timers of one length fire in the order in which they were set.
    relay.on("data", (reply) => later(() => client.write(reply)));
    relay.on("end", () => later(() => client.end()));
    relay.on("error", () => client.destroy());
  });
  await once(proxy.listen(0, LOOPBACK), "listening");
  return proxy;
}
