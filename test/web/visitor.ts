import { readFileSync } from "node:fs";
import axe from "axe-core";
import type { Browser } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { launchChromium } from "../support/chromium.js";
import { makeHome, relayForTest } from "../support/home.js";
import { queueOf, REFUSING, startWeb } from "./support.js";

let browser: Browser;

/** One Chromium for all the tests of the suite that calls this. */
export function useBrowser() {
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());
}

/** A relay, a home, its dashboard, and a page that has signed in. */
export async function setUp(config = {}, env = {}, relayOptions = REFUSING) {
  const relay = await relayForTest(relayOptions);
  const home = makeHome({ config, env: { ...relay.env, ...env } });
  const web = await startWeb(home);
  const context = await browser.newContext();
  const page = await context.newPage();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  onTestFinished(async () => {
    await context.close();
    expect(errors).toEqual([]);
  });
  await page.goto(web.address.href);
  const base = page.url();
  const named = (role: string, name: string | RegExp) => page.getByRole(role, { name, exact: true }).first();
  return {
    relay,
    home,
    web,
    page,
    named,
    queue: queueOf(home),
    open: (path: string) => page.goto(new URL(path, base).href),
    see: (text: string | RegExp) => page.getByText(text).first().waitFor(),
    async press(role: string, name: string | RegExp) {
      await Promise.all([page.waitForEvent("load"), named(role, name).click()]);
    },
    rows: () => page.locator("tbody .what a").allTextContents(),
    async download(name: RegExp, encoding: BufferEncoding = "utf8") {
      const [file] = await Promise.all([page.waitForEvent("download"), named("link", name).click()]);
      return { name: file.suggestedFilename(), text: readFileSync(await file.path(), encoding) };
    },
    /** Resolves once an update that began after this call has been applied. */
    async updated() {
      for (const _ of [1, 2]) await page.waitForRequest((request) => request.resourceType() === "fetch");
    },
  };
}

/** In light on a wide screen, and in dark on a phone. */
export async function expectAccessible(page) {
  await page.evaluate(axe.source);
  for (const [colorScheme, width] of [
    ["dark", 360],
    ["light", 1280],
  ] as const) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 720 });
    const { violations } = await page.evaluate("axe.run({ iframes: false })");
    expect(violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`))).toEqual([]);
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBeLessThanOrEqual(width);
  }
}
