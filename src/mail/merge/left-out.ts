/** The numbers of the rows that got no job, by the option that left them out. */
export type LeftOut = Record<"where" | "exclude" | "skipInvalid", number[]>;
