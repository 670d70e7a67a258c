// What the worker and a module's host process say to each other. Every request but `abort` gets one reply.
import type { JobRecord } from "../../model/job.js";
import type { Outcome } from "../../model/task.js";

export type HostRequest =
  | { readonly kind: "run"; readonly job: JobRecord }
  | { readonly kind: "inspect" }
  | { readonly kind: "abort"; readonly reason: string };

export type HostReply =
  /** `tainted`: an uncaught error may have corrupted the process, so it must not run another job. */
  | { readonly kind: "ran"; readonly outcome: Outcome; readonly tainted: boolean }
  /** The process became tainted while it was idle, and did not start the job. */
  | { readonly kind: "declined" }
  | { readonly kind: "loaded"; readonly methods: readonly string[] }
  | { readonly kind: "unloadable"; readonly reason: string };
