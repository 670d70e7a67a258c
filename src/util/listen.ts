import { once } from "node:events";
import type { AddressInfo, Server } from "node:net";
import { UnavailableError, UsageError } from "./errors.js";

/** A server that is taking connections. */
export interface Listening {
  /** The address and port that it has bound. */
  readonly host: string;
  readonly port: number;
  close(): Promise<void>;
}

const BIND_FAULTS: Record<string, string> = { EADDRINUSE: "another program is using it", EACCES: "permission denied" };

/** @internal Its server is one of Node's types, which the published types do without. */
export async function listenOn(server: Server, host: string, port: number): Promise<Omit<Listening, "close">> {
  // Node takes an empty host for every address.
  if (!host || !Number.isInteger(port) || port < 0 || port > 65_535)
    throw new UsageError("to listen takes a host that is not empty, and a port from 0 to 65535");
  await once(server.listen(port, host), "listening").catch((cause: NodeJS.ErrnoException) => {
    const why = BIND_FAULTS[cause.code ?? ""] ?? `this machine has no such address (${cause.code})`;
    throw new UnavailableError(`cannot listen on ${host}, port ${port}: ${why}`, "Choose another port or host.", {
      cause,
    });
  });
  const bound = server.address() as AddressInfo;
  return { host: bound.address, port: bound.port };
}
