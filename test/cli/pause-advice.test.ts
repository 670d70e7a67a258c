// On a server, `urgent` means the connection's own urgent queue, so the queue of exactly that name is typed `.urgent`.
import { expect, test } from "vitest";
import { makeHome } from "../support/home.js";
import { startWeb } from "../web/support.js";

async function pausedHome() {
  const connections = { own: { driver: "database", url: "sqlite:queue.sqlite" } };
  const home = makeHome({ config: { default: "own", connections } });
  const id = await home.addMail("ada@example.com", "--queue", ".urgent");
  await home.jobq("pause", "--queue", ".urgent");
  const pauses = async () => JSON.parse((await home.jobq("status", "--json")).stdout).pauses;
  expect(await pauses()).toMatchObject([{ queue: "urgent" }]);
  return { home, id, pauses, advice: `To run them: jobq resume --queue .urgent --home ${home.dir}` };
}

test("status, list and show give the same advice on a pause, and it works", async () => {
  const { home, id, pauses, advice } = await pausedHome();
  expect((await home.jobq("status")).stdout).toContain(advice);
  expect((await home.jobq("list")).stderr).toContain(advice);
  expect((await home.jobq("list", "--queue", ".urgent")).stderr).toContain(advice);
  expect((await home.jobq("show", id, "--queue", ".urgent")).stderr).toContain(advice);
  await home.jobq("resume", "--queue", ".urgent");
  expect(await pauses()).toEqual([]);
});

test("the dashboard gives that advice too, and its Resume buttons lift that very pause", async () => {
  const { home, id, pauses, advice } = await pausedHome();
  const web = await startWeb(home);
  expect((await web.get(`job?id=${id}&queue=.urgent`)).text).toContain(advice);
  const overview = (await web.get("./")).text;
  expect(overview).toContain(advice);
  const buttons = [...overview.matchAll(/action="(act\?action=resume[^"]*)"/g)].map(([, to]) =>
    to.replaceAll("&amp;", "&"),
  );
  expect(new Set(buttons).size).toBe(1);
  await web.post(buttons[0]);
  expect(await pauses()).toEqual([]);
});
