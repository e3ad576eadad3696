import { type AuthConfig, isPerUser } from "./auth-config.ts";
import type { ApprovalConfig, Config, LimitConfig, ServerConfig } from "./config.ts";
import { fingerprint } from "./digest.ts";
import { TIMES } from "./limits.ts";
import { type Rule, ruleIndex, type RuleIndex } from "./rule-index.ts";
import type { Selector } from "./selector.ts";
import { hostOf } from "./url-guard.ts";

/** One version of one server. */
export interface Endpoint {
  server: string;
  version: string;
  url: string;
  host: string;
  auth?: AuthConfig;
  perUser: boolean;
  timeoutMs: number;
  /** Changes whenever the upstream behind this version may be another one. */
  id: string;
}

export interface Server {
  name: string;
  endpoints: Map<string, Endpoint>;
  default: string;
  pins: { selector: Selector; version: string }[];
  canary?: { version: string; percent: number };
  pinned: boolean;
  /** The alias that a tool has now, by its upstream name. */
  aliases: Map<string, string>;
  /** The tool that each alias has ever stood for. No other tool gets that name. */
  aliased: Map<string, string>;
}

export type ApprovalRule = Rule & Pick<ApprovalConfig, "approvers"> & { lifeMs: number };

export type LimitRule = Rule & {
  calls: number;
  windowMs: number;
  per: NonNullable<LimitConfig["per"]>;
  /** Names the count. It leaves out `calls` and the rule's place, so that editing those resets nothing. */
  counter: string;
};

/** A config in the form that `decide` reads. */
export interface Policy {
  servers: Map<string, Server>;
  grants: RuleIndex<Rule>;
  approvals: RuleIndex<ApprovalRule>;
  limits: RuleIndex<LimitRule>;
  /** The groups that the config puts each user in. */
  groups: Map<string, string[]>;
}

/** For each server, every alias that it has had and the tool behind it. */
export type AliasHistory = [server: string, alias: string, tool: string][];

/** A server with a single `url` has the one version `v1`. */
export function versionsOf(server: ServerConfig): NonNullable<ServerConfig["versions"]> {
  return server.versions ?? (server.url === undefined ? {} : { v1: { url: server.url } });
}

function compileServer(name: string, config: ServerConfig, history: AliasHistory): Server {
  const endpoints = Object.entries(versionsOf(config)).map(([version, own]): Endpoint => {
    const { url, auth = config.auth, timeoutSeconds = config.timeoutSeconds } = own;
    const timeoutMs = timeoutSeconds === undefined ? TIMES.upstreamSilence : timeoutSeconds * 1000;
    const perUser = isPerUser(auth);
    const id = fingerprint([name, version, url, perUser]);
    return { server: name, version, url, host: hostOf(url), auth, perUser, timeoutMs, id };
  });
  const aliases = new Map(Object.entries(config.aliases ?? {}));
  return {
    name,
    endpoints: new Map(endpoints.map((endpoint) => [endpoint.version, endpoint])),
    default: config.default ?? endpoints[0]?.version ?? "",
    pins: (config.pins ?? []).map(({ version, ...selector }) => ({ selector, version })),
    canary: config.canary,
    pinned: config.definitions === "pinned",
    aliases,
    aliased: new Map([
      ...history.filter(([server]) => server === name).map(([, alias, tool]): [string, string] => [alias, tool]),
      ...[...aliases].map(([tool, alias]): [string, string] => [alias, tool]),
    ]),
  };
}

/** Limits that differ only in `calls` share one count, to which a call must add once. The lowest one decides. */
function strictest(limits: LimitRule[]): LimitRule[] {
  return [...new Map(limits.toSorted((a, b) => b.calls - a.calls).map((limit) => [limit.counter, limit])).values()];
}

export function compilePolicy(config: Config, history: AliasHistory = []): Policy {
  const { servers = {}, grants = [], approvals = [], limits = [] } = config;
  const groups = new Map<string, string[]>();
  for (const [group, users] of Object.entries(config.groups ?? {})) {
    for (const user of users) if (!groups.get(user)?.push(group)) groups.set(user, [group]);
  }
  return {
    servers: new Map(
      Object.entries(servers)
        .toSorted(([a], [b]) => (a < b ? -1 : 1))
        .map(([name, server]) => [name, compileServer(name, server, history)]),
    ),
    grants: ruleIndex(grants.map((selector, order) => ({ id: `grants[${order}]`, order, selector }))),
    approvals: ruleIndex(
      approvals.map(({ approvers, seconds, ...selector }, order) => {
        const lifeMs = seconds === undefined ? TIMES.approval : seconds * 1000;
        return { id: `approvals[${order}]`, order, selector, approvers, lifeMs };
      }),
      true,
    ),
    limits: ruleIndex(
      strictest(
        limits.map(({ calls, seconds, per = "user", ...selector }, order) => {
          const counter = fingerprint([selector, seconds, per]);
          return { id: `limits[${order}]`, order, selector, calls, windowMs: seconds * 1000, per, counter };
        }),
      ),
      true,
    ),
    groups,
  };
}

export function allEndpoints({ servers }: Pick<Policy, "servers">): Endpoint[] {
  return [...servers.values()].flatMap((server) => [...server.endpoints.values()]);
}
