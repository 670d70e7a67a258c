/** What became of one occurrence of a schedule. */
export interface ScheduleEvent {
  readonly name: string;
  /** `skipped` if the previous one is still under way; `missed` if it is long past and `catchUp` is off. */
  readonly outcome: "added" | "skipped" | "missed";
  readonly dueAt: Date;
  /** The job that was added, or the previous one that is under way. */
  readonly id?: string;
}
