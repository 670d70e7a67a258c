import { expect, test } from "vitest";
import { makeHome } from "../support/home.js";

test("a large backup of small jobs is restored in a small heap, digit for digit", { timeout: 120_000 }, async () => {
  const home = makeHome();
  const data = `{"n":912345678901234567,"text":"${"x".repeat(30)}"}`;
  const entry = (_, n) =>
    `{"id":"job_6b5dc6440883b0.${n}","taskName":"T","taskData":${data},"queue":"default","attempts":0,"state":"pending","createdAt":"2026-01-01T00:00:00.000Z"}\n`;
  home.write("backup", Array.from({ length: 170_000 }, entry).join(""));
  const capped = { env: { NODE_OPTIONS: "--max-old-space-size=100" } };
  expect((await home.start(["add", "--batch", home.path("backup")], capped).ended).code).toBe(0);
  expect(home.read("jobs.json").split(data)).toHaveLength(170_001);
});
