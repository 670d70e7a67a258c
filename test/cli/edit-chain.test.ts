import { expect, test } from "vitest";
import { makeHome } from "../support/home.js";

test.each([
  [[], ["B", "C"], "ABC"],
  [["B"], ["C"], "AC"],
  [["B", "C"], [""], "A"],
])("a job that was added with the steps %j, and edited to have %j, runs as %s", async (added, edited, expected) => {
  const home = makeHome();
  const step = (name) => [name, { command: ["sh", "-c", `printf ${name} >> ${home.path("ran")}`] }];
  home.configure({ tasks: Object.fromEntries([..."ABC"].map(step)) });
  const flags = (steps) => steps.flatMap((name) => ["--then", name]);
  const id = await home.add("--task", "A", ...flags(added));
  expect(await home.jobq("edit", id, ...flags(edited))).toMatchObject({ code: 0, stderr: "" });
  await home.jobq("run");
  expect(home.read("ran")).toBe(expected);
});
