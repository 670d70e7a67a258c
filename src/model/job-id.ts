let lastTick = 0;

/** `job_`, 14 hex digits of time, a dot and 8 random digits. The ids of one process never repeat and sort by age. */
export function newJobId(): string {
  lastTick = Math.max(Date.now() * 1000, lastTick + 1);
  return formatJobId(lastTick, Math.floor(Math.random() * 1e8));
}

export function formatJobId(microseconds: number, digits: number): string {
  const seconds = Math.floor(microseconds / 1e6).toString(16);
  const fraction = (microseconds % 1e6).toString(16);
  return `job_${seconds.padStart(8, "0")}${fraction.padStart(6, "0")}.${String(digits % 1e8).padStart(8, "0")}`;
}
