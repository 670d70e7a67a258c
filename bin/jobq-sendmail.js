#!/usr/bin/env node
// `jobq sendmail` as a program of its own. Like sendmail, it acts by the name of the link that it was started through.
const { basename } = require("node:path");

const [name, args] = [basename(process.argv[1]), process.argv.slice(2)];
// Under the name sendmail, -bm comes first so that no argument is taken for a flag that chooses the queue.
const ARGUMENTS = { sendmail: ["-bm", ...args], mailq: [...args, "-bp"], newaliases: ["-bi"] };
process.argv.splice(2, args.length, "sendmail", ...(ARGUMENTS[name] ?? args));
require("./jobq.js");
