import { Hono } from "hono";
import type { Env } from "../env.ts";
import { sha256 } from "../policy/digest.ts";
import { SCRIPT } from "./script.ts";
import { STYLESHEET } from "./stylesheet.ts";

const ICON =
  '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><rect width="24" height="24" rx="6" fill="#3f54d1"/>' +
  '<path d="M7 18v-7a5 5 0 0 1 10 0v7M12 12.5v5.5" fill="none" stroke="#fff" stroke-width="2" stroke-linecap="round"/></svg>';

const ASSETS = {
  "app.css": { type: "text/css", text: STYLESHEET },
  "app.js": { type: "text/javascript", text: SCRIPT },
  "icon.svg": { type: "image/svg+xml", text: ICON },
};

/** It changes with the content, so that a browser may keep an asset for good. */
export function assetUrl(name: keyof typeof ASSETS): string {
  return `/assets/${name}?v=${sha256(ASSETS[name].text).slice(0, 12)}`;
}

export const assetRoutes = new Hono<{ Bindings: Env }>();

for (const [name, { type, text }] of Object.entries(ASSETS)) {
  assetRoutes.get(`/assets/${name}`, (c) =>
    c.body(text, 200, {
      "content-type": `${type}; charset=utf-8`,
      "cache-control": "public, max-age=31536000, immutable",
      "x-content-type-options": "nosniff",
    }),
  );
}
