import type { Handler } from "hono";
import type { Child } from "hono/jsx";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { invoke, mayUse } from "../../api/invoke.ts";
import type { Operator, Route, RouteInput } from "../../api/route.ts";
import { routes, type Routes } from "../../api/routes.ts";
import type { Env } from "../../env.ts";
import { PAGE_TIMES } from "../../policy/limits.ts";
import { Problem } from "../../policy/problem.ts";
import { fieldsOf, type Form, readForm } from "../forms.ts";
import { errorPage, page } from "../layout.tsx";
import { Badge, Post, withQuery } from "../parts.tsx";
import { Name } from "../text.tsx";
import { type ConsoleContext, consoleOperator } from "./session.ts";

export type Answer<Name extends keyof Routes> = Awaited<ReturnType<Routes[Name]["handle"]>>;

interface Asking extends RouteInput {
  body?: unknown;
  /** Receives the headers of the answer. */
  reply?: { status: number; headers: Record<string, string> };
}

/** One request of a signed-in operator, about one tenant or about the fleet. */
export interface Desk {
  c: ConsoleContext;
  operator: Operator;
  origin: string;
  /** Absent on the fleet's pages. */
  tenant?: string;
  /** The path under which this tenant's or the fleet's pages are. */
  base: string;
  /** The posted form, or else the query. */
  form: Form;
  /** Makes a request of the operator API, with the path's parameters. The console has no other way to anything. */
  ask: <Name extends keyof Routes>(name: Name, input?: Asking) => Promise<Answer<Name>>;
  may: (name: keyof Routes) => boolean;
  show: (title: string, body: Child, status?: ContentfulStatusCode) => Promise<Response>;
}

export const CONSOLE = "/console";

const FLEET_TABS = { Tenants: [""], Revocations: ["revocations", "revoke"], Audit: ["audit"], Tokens: ["tokens"] };
const TENANT_TABS = {
  Overview: ["", "servers"],
  Revocations: ["revocations", "revoke"],
  Audit: ["audit"],
  Approvals: ["approvals"],
  Keys: ["keys"],
  Explain: ["explain"],
  Config: ["config"],
};

export function baseOf(tenant: string | undefined): string {
  return tenant === undefined ? CONSOLE : `${CONSOLE}/t/${encodeURIComponent(tenant)}`;
}

function deskOf(c: ConsoleContext, operator: Operator, form: Form): Desk {
  const { origin, pathname } = new URL(c.req.url);
  const params = c.req.param() as Record<string, string>;
  const { tenant } = params;
  const base = baseOf(tenant);
  const may: Desk["may"] = (name) => mayUse(operator, routes[name] as Route, tenant);
  const section = pathname.slice(base.length).split("/")[1] ?? "";
  const tabs = Object.entries(tenant === undefined ? FLEET_TABS : TENANT_TABS)
    .filter(([label]) => label !== "Tokens" || may("listTokens"))
    .map(([label, sections]) => ({
      label,
      href: sections[0] ? `${base}/${sections[0]}` : base,
      isCurrent: sections.includes(section),
    }));
  const refreshMs = tenant === undefined ? PAGE_TIMES.fleetRefresh : undefined;
  const account = (
    <>
      <span>
        <Name>{operator.name}</Name> {operator.name !== operator.role && <Badge label={[operator.role, "plain"]} />}
      </span>
      <Post to={`${CONSOLE}/sign-out`}>Sign out</Post>
    </>
  );
  return {
    c,
    operator,
    origin,
    tenant,
    base,
    form,
    may,
    ask: (name, { body, reply, ...input } = {}) =>
      invoke(
        routes[name] as Route,
        { env: c.env, operator, origin, reply },
        { text: JSON.stringify(body), ...input, params: { ...params, ...input.params } },
      ) as Promise<never>,
    show: (title, body, status) =>
      page(
        c,
        { title, status, width: "wide", context: tenant ?? "All tenants", home: CONSOLE, account, tabs, refreshMs },
        body,
      ),
  };
}

/** A handler that runs only for an operator, and for a post only from the console's own pages. */
export function asOperator(handle: (desk: Desk) => Promise<Response>): Handler<{ Bindings: Env }> {
  return async (c) => {
    const { searchParams, pathname, search } = new URL(c.req.url);
    const isPost = c.req.method === "POST";
    const form = isPost ? await readForm(c.req.raw) : fieldsOf(searchParams);
    const operator = await consoleOperator(c);
    if (!operator) {
      const returnTo = isPost || pathname === CONSOLE ? undefined : pathname + search;
      return c.redirect(withQuery(`${CONSOLE}/sign-in`, { returnTo, undone: isPost ? "1" : undefined }), 303);
    }
    return handle(deskOf(c, operator, form)).catch((error: unknown) =>
      errorPage(c, error, { label: "Back to the console", href: CONSOLE }),
    );
  };
}

/** The result, or the mistake in what was entered, so that the form can be shown again as it was filled in. */
export function orMistake<T>(asking: Promise<T>): Promise<T | Problem> {
  return asking.catch((error: unknown) => {
    if (error instanceof Problem && [400, 409, 412, 422].includes(error.status)) return error;
    throw error;
  });
}

export function Mistake({ of }: { of: unknown }): Child {
  return (
    of instanceof Problem && (
      <p class="notice bad" role="alert">
        {of.message}
      </p>
    )
  );
}

export function statusOf(result: unknown): ContentfulStatusCode {
  return result instanceof Problem ? result.status : 200;
}

/** A field that holds a list, with commas between its entries. */
export function listOf(text: string | undefined): string[] | undefined {
  return text
    ?.split(",")
    .map((entry) => entry.trim())
    .filter(Boolean);
}
