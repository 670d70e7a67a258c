import { createRequire } from "node:module";
import { basename, dirname } from "node:path";
import { SettingsError } from "../model/errors.js";
import { shellWord } from "../util/text.js";

const requireHere = createRequire(import.meta.filename);

/** Loads a server's client library. These are optional peers, so that the default install stays small. */
export function loadClient<Client>(packageName: string, driver: string): Client {
  try {
    requireHere.resolve(packageName);
  } catch {
    throw new SettingsError(
      `the ${driver} driver needs the package "${packageName}", which is not installed`,
      `No job was touched. Install it with: ${installCommand(packageName)}`,
    );
  }
  return requireHere(packageName);
}

/** The package has to land where Node looks from jobq's own folder: beside it, or inside a clone. */
function installCommand(packageName: string): string {
  const manifestPath = requireHere.resolve("jobq/package.json");
  // This is the version that jobq is tested with. A later one may need a newer Node, even within the same major version.
  const tested: string = requireHere(manifestPath).devDependencies[packageName];
  const wanted = `${packageName}@${tested.replace(/^\^/, "")}`;
  const root = dirname(manifestPath);
  if (basename(dirname(root)) !== "node_modules") return `npm install --prefix ${shellWord(root)} --no-save ${wanted}`;
  const above = dirname(dirname(root));
  const isGlobal = basename(above) === "lib";
  return `npm install ${isGlobal ? "--global " : ""}--prefix ${shellWord(isGlobal ? dirname(above) : above)} ${wanted}`;
}
