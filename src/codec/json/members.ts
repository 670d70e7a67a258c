import { membersOf } from "./scan.js";
import { stringifyData } from "./values.js";

/** A JSON object's text with some members set, or removed by null. The others stay digit for digit. */
export function withMembers(json: string, changes: object): string {
  const members = membersOf(json);
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) members.delete(name);
    else if (value !== undefined) members.set(name, stringifyData(value));
  }
  return `{${[...members].map(([name, value]) => `${JSON.stringify(name)}:${value}`).join(",")}}`;
}
