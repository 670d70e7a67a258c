// What a driver can find out about its server, beyond the queues that a command names.

/** Its texts are printed, so they must hold no password or key. */
export interface Risk {
  /** `failed` fails the doctor. `warning` is for a risk that a user may well accept. */
  readonly state: "warning" | "failed";
  readonly detail: string;
  readonly cure: string;
}

export interface FoundQueue {
  readonly queue: string;
  /** Where waiting jobs cannot be listed: the tasks that jobs were sent there for. */
  readonly tasks?: readonly string[];
  /** Where the age of a job cannot be told: when the first job was sent there. */
  readonly firstSentAt?: number;
}
