import { type Context, Hono } from "hono";
import { raw } from "hono/html";
import type { Child } from "hono/jsx";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { asProblem } from "../api/problems.ts";
import type { Env } from "../env.ts";
import type { ProblemStatus } from "../policy/problem.ts";
import { assetUrl } from "./assets.ts";

export interface Shell {
  title: string;
  status?: ContentfulStatusCode;
  /** `narrow`, the default, puts the body in one card. */
  width?: "narrow" | "medium" | "wide";
  /** Shown beside the product's name: the tenant, usually. */
  context?: string;
  /** Where the product's name leads. */
  home?: string;
  account?: Child;
  /** How often its live parts are refreshed, for a page that is too costly for the usual pace. */
  refreshMs?: number;
  tabs?: { label: Child; href: string; isCurrent: boolean }[];
  /**
   * URLs that a form on this page may end up at, since browsers hold every redirect after a post to
   * the policy. "anywhere" is for a form that leads to another's site, which may redirect on.
   */
  formAction?: readonly string[] | "anywhere";
}

/** A URL as a source in a policy. A host that a policy cannot spell, such as `[::1]`, leaves only its scheme. */
function sourceOf(url: string): string {
  const { origin, protocol } = new URL(url);
  return /^https?:\/\/[a-z\d.-]+(:\d+)?$/.test(origin) ? origin : protocol;
}

function headersOf({ formAction = [] }: Shell): Record<string, string> {
  const policy = [
    "default-src 'none'",
    ...["script", "style", "img", "connect"].map((kind) => `${kind}-src 'self'`),
    ...(formAction === "anywhere" ? [] : [["form-action 'self'", ...formAction.map(sourceOf)].join(" ")]),
    "base-uri 'none'",
    "frame-ancestors 'none'",
  ];
  return {
    "content-security-policy": policy.join("; "),
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    // With no-referrer, a browser would send `Origin: null` with the page's own forms.
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
  };
}

function Top({ context, home, account, tabs }: Shell): Child {
  return (
    <header class="top">
      <a class="skip" href="#main">
        Skip to content
      </a>
      <div class="bar">
        <a class="brand" href={home}>
          <img src={assetUrl("icon.svg")} alt="" width="24" height="24" />
          Callgate
        </a>
        {context && <span class="context">{context}</span>}
        {account && <div class="account">{account}</div>}
      </div>
      {tabs && (
        <nav class="tabs" aria-label="Sections">
          {tabs.map(({ label, href, isCurrent }) => (
            <a href={href} aria-current={isCurrent ? "page" : undefined}>
              {label}
            </a>
          ))}
        </nav>
      )}
    </header>
  );
}

/** The one exit for HTML, so that no page lacks the security headers. */
export async function page(c: Context, shell: Shell, body: Child): Promise<Response> {
  const { title, status = 200, width = "narrow" } = shell;
  const document = (
    <>
      {raw("<!doctype html>")}
      <html lang="en">
        <head>
          <meta charset="utf-8" />
          <meta name="viewport" content="width=device-width, initial-scale=1" />
          <title>{title} · Callgate</title>
          <link rel="icon" href={assetUrl("icon.svg")} />
          <link rel="stylesheet" href={assetUrl("app.css")} />
          <script type="module" src={assetUrl("app.js")} />
        </head>
        <body class={width} data-refresh-ms={shell.refreshMs}>
          <Top {...shell} />
          <main id="main">
            <p id="stale" class="notice warn" role="status" hidden>
              This page is no longer being kept up to date. Reload it.
            </p>
            {width === "narrow" ? <div class="card">{body}</div> : body}
          </main>
        </body>
      </html>
    </>
  );
  return c.html(document, status, headersOf(shell));
}

export interface Message extends Shell {
  text: string;
  link?: { label: string; href: string };
}

export function messagePage(c: Context, { text, link, ...shell }: Message): Promise<Response> {
  return page(
    c,
    shell,
    <>
      <h1>{shell.title}</h1>
      <p class="muted lines">{text}</p>
      {link && (
        <div class="actions">
          <a class="button primary" href={link.href}>
            {link.label}
          </a>
        </div>
      )}
    </>,
  );
}

const ERROR_TITLES: Partial<Record<ProblemStatus, string>> = {
  401: "You are not signed in",
  403: "That is not allowed",
  404: "Not found",
  410: "This is no longer valid",
  500: "Something went wrong",
  503: "Try again in a moment",
};

/** Shows a `Problem`'s text. Any other error is logged and stays inside. */
export function errorPage(c: Context, error: unknown, link?: Message["link"]): Promise<Response> {
  const { status, message } = asProblem(error);
  return messagePage(c, { title: ERROR_TITLES[status] ?? "That did not work", text: message, status, link });
}

/** A router whose errors are answered with a page. */
export function pageRouter(): Hono<{ Bindings: Env }> {
  return new Hono<{ Bindings: Env }>({ strict: false }).onError((error, c) => errorPage(c, error));
}
