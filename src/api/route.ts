import type { z } from "zod";
import type { Env } from "../env.ts";
import type { TenantRemote } from "../tenant/remote.ts";

/** From least to most: each role can do all that those before it can. */
export const ROLES = ["read", "revoke", "admin"] as const;
export type Role = (typeof ROLES)[number];

/** Whoever holds an admin token. */
export interface Operator {
  /** What a change records as `by`. */
  name: string;
  role: Role;
  /** Set for a token that works for one tenant only. */
  tenant?: string;
}

export const TENANT_PATH = "/admin/tenants/:tenant";

type ParamNames<Path extends string> = Path extends `${string}:${infer Name}/${infer Rest}`
  ? Name | ParamNames<Rest>
  : Path extends `${string}:${infer Name}`
    ? Name
    : never;

type Parsed<Schema> = Schema extends z.ZodType ? z.output<Schema> : undefined;

export interface RouteRequest<Path extends string, Query, Body> {
  env: Env;
  operator: Operator;
  /** The gateway's origin, as the request named it. */
  origin: string;
  params: Record<ParamNames<Path>, string>;
  query: Parsed<Query>;
  body: Parsed<Body>;
  /** The body as it was sent, for where parsing would round a number. */
  text: string;
  headers: Headers;
  /** The tenant in the path. */
  tenant: TenantRemote;
  /** The status and headers to answer with, for a handler to change. */
  reply: { status: number; headers: Record<string, string> };
}

/** One request of the operator API. The router, the console, the typed client and the OpenAPI document all read these. */
export interface Route<Path extends string = string, Query = unknown, Body = unknown, Result = unknown> {
  method: "GET" | "POST" | "PUT" | "DELETE";
  path: Path;
  summary: string;
  /** The least role that may ask. A path outside `TENANT_PATH` is closed to a token for one tenant. */
  role: Role;
  /** The role that is enough with `?dryRun`, which changes nothing. */
  dryRunRole?: Role;
  /** Lets a token for one tenant through on a fleet path. The handler then shows it that tenant only. */
  anyTenant?: boolean;
  /** Closed to every named token. */
  rootOnly?: boolean;
  query?: Query;
  body?: Body;
  /** The result is sent as JSON, unless it is a `Response`. */
  handle(request: RouteRequest<Path, Query, Body>): Promise<Result>;
}

export function route<
  Path extends string,
  Result,
  Query extends z.ZodType | undefined = undefined,
  Body extends z.ZodType | undefined = undefined,
>(definition: Route<Path, Query, Body, Result>): Route<Path, Query, Body, Result> {
  return definition;
}

/** What a caller gives a route, before it is checked. */
export interface RouteInput {
  params?: Record<string, string>;
  query?: Record<string, string | undefined>;
  /** JSON text. */
  text?: string;
  headers?: Headers;
}
