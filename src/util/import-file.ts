// Built as a file of its own: the command runs from saved bytecode, in which `import()` does not work.
import { pathToFileURL } from "node:url";

/** Loads an ES module or a CommonJS one, by its absolute path. */
export function importFile(path: string): Promise<Record<string, unknown>> {
  return import(pathToFileURL(path).href);
}
