import { readFileSync, renameSync, utimesSync, writeFileSync } from "node:fs";
import { makeHome, relayForTest } from "../../support/home.js";

let saves = 0;

/** Dates the file a while back, which spares the wait for a writer. */
export function saveInPlace(path, content) {
  writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content));
  const then = new Date(Date.now() - 60_000 + ++saves);
  utimesSync(path, then, then);
}

export function saveByRename(path, text) {
  saveInPlace(`${path}~`, text);
  renameSync(`${path}~`, path);
}

export const textOf = (path) => readFileSync(path, "utf8");
export const deleteByHand = (path, ...ids) =>
  saveInPlace(
    path,
    JSON.parse(textOf(path)).filter(({ id }) => !ids.includes(id)),
  );

export async function mailHome() {
  const relay = await relayForTest();
  const home = makeHome({ env: { SMTP_HOST: "127.0.0.1", SMTP_PORT: relay.port, SMTP_FROM: "shop@example.com" } });
  const recipients = () => relay.mails.map(({ parsed }) => parsed.to.text);
  const removals = async () =>
    JSON.parse((await home.jobq("status", "--json")).stdout).health.filter(({ code }) => code === "jobs-removed");
  const fileToAdd = async () => /add --batch (\S+)/.exec((await removals())[0].cure)[1];
  return { home, path: home.path("jobs.json"), relay, recipients, removals, fileToAdd };
}
