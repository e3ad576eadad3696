import axe from "axe-core";
import type { BrowserContextOptions, Page } from "playwright-core";
import { expect } from "vitest";
import { openPage } from "../support/browser.ts";

/** A new browser profile at this URL. `faults` collects script errors and whatever the content security policy blocks. */
export async function visit(url: string, options?: BrowserContextOptions) {
  const page = await openPage({ locale: "en-GB", ...options });
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
  await page.goto(url);
  return Object.assign(page, {
    faults,
    text: () => page.locator("main").innerText(),
    /** Presses a button or follows a link, and waits for the page that it leads to. */
    async use(role: "button" | "link" | "switch", name: string) {
      await Promise.all([page.waitForEvent("load"), page.getByRole(role, { name, exact: true }).first().click()]);
    },
  });
}

/** No serious finding of axe's, nothing blocked or thrown, and nothing wider than the screen. */
export async function expectSound(page: Page & { faults: string[] }) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate<axe.AxeResults>(
    `axe.run({ resultTypes: ["violations"], preload: false })`,
  );
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  expect(serious.map(({ id, nodes }) => `${page.url()} ${id}: ${nodes[0].html}`)).toEqual([]);
  expect(await page.evaluate("document.documentElement.scrollWidth - innerWidth"), page.url()).toBeLessThanOrEqual(0);
  expect(page.faults).toEqual([]);
}

export const PHONE = { viewport: { width: 375, height: 720 } };
