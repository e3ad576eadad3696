import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium, type Browser, type BrowserContextOptions } from "playwright-core";
import { onStop } from "./cleanup.ts";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];

let browser: Promise<Browser> | undefined;

async function launch() {
  const onPath = (process.env.PATH ?? "").split(delimiter).flatMap((folder) => NAMES.map((name) => join(folder, name)));
  const executablePath = process.env.CHROMIUM || onPath.find((path) => existsSync(path));
  if (!executablePath) throw new Error("The page tests need Chromium. Put it on PATH, or set CHROMIUM to its path.");
  const launched = await chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
  });
  onStop(() => launched.close());
  return launched;
}

/** A page with no cookies, in the test file's one Chromium. */
export async function openPage(options?: BrowserContextOptions) {
  return (await (browser ??= launch())).newPage(options);
}
