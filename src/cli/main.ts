import { reportError } from "./exit.js";
import { buildProgram } from "./program.js";

buildProgram(process.argv.slice(2)).parseAsync().catch(reportError);
