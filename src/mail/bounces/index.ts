export { type Blame, blamesIn } from "./blame.js";
export { type Incoming, readIncoming } from "./incoming.js";
