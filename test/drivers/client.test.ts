import { cpSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { expect, test } from "vitest";
import { ROOT, start } from "../support/command.js";
import { temporaryFolder } from "../support/home.js";

const tested = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8")).devDependencies.ioredis.slice(1);

/** Asks for ioredis from a copy of jobq at `place`, beside which nothing is installed. */
async function loadFrom(place: string) {
  const folder = temporaryFolder();
  const root = join(folder, place);
  mkdirSync(root, { recursive: true });
  cpSync(join(ROOT, "package.json"), join(root, "package.json"));
  const outfile = join(root, "dist/client.js");
  const entryPoints = [join(ROOT, "src/drivers/client.ts")];
  buildSync({ entryPoints, outfile, bundle: true, platform: "node", define: { "import.meta.filename": "__filename" } });
  const program = `
    try { require(process.argv[1]).loadClient("ioredis", "redis"); }
    catch ({ code, message, advice }) { console.log(JSON.stringify({ code, message, advice })); }`;
  const { stdout } = await start(process.execPath, ["-e", program, outfile]).ended;
  return JSON.parse(stdout.replaceAll(folder, ""));
}

test.each([
  ["a project", "app/node_modules/jobq", "npm install --prefix /app"],
  ["a global install", "usr/lib/node_modules/jobq", "npm install --global --prefix /usr"],
  ["a clone", "my code/jobq", "npm install --prefix '/my code/jobq' --no-save"],
])("a missing client gives the install command for %s", async (_, place, command) => {
  expect(await loadFrom(place)).toEqual({
    code: "SETTINGS",
    message: 'the redis driver needs the package "ioredis", which is not installed',
    advice: `No job was touched. Install it with: ${command} ioredis@${tested}`,
  });
});
