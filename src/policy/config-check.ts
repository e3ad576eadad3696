import { readsArguments } from "./condition/condition.ts";
import { type Config, configSchema, type ServerConfig } from "./config.ts";
import { identityFaults } from "./identity-config.ts";
import { isObject } from "./json.ts";
import { EXPOSED_LENGTH } from "./names.ts";
import { unknownValue } from "./nearest.ts";
import { versionsOf } from "./policy.ts";
import { type Fault, fieldName, invalid, parseInput } from "./problem.ts";
import { toolPatterns } from "./selector.ts";
import { urlFault } from "./url-guard.ts";

/** Keys whose value the gateway will send requests to, wherever in a config they stand. */
const URL_KEY = /^(url|issuer|\w+(Uri|Url|Endpoint))$/;

function urlFaults(value: unknown, path: PropertyKey[], local: boolean): Fault[] {
  if (Array.isArray(value)) return value.flatMap((item, index) => urlFaults(item, [...path, index], local));
  if (!isObject(value)) return [];
  return Object.entries(value).flatMap(([key, inner]) => {
    if (["claims", "aliases", "headers"].includes(key) && path.length > 1 && path.at(-1) !== "versions") return [];
    if (typeof inner !== "string" || !URL_KEY.test(key)) return urlFaults(inner, [...path, key], local);
    const message = urlFault(inner, local);
    return message ? [{ field: fieldName([...path, key]), message }] : [];
  });
}

function serverFaults(name: string, server: ServerConfig): Fault[] {
  const faults: Fault[] = [];
  const at = `servers.${name}`;
  const versions = Object.keys(versionsOf(server));
  if (versions.length === 0 || (server.url !== undefined && server.versions !== undefined)) {
    return [{ field: at, message: "Give either url, or versions that each have a url." }];
  }
  if (versions.length > 1 && server.default === undefined) {
    faults.push({ field: `${at}.default`, message: `Name the default version: ${versions.join(" or ")}.` });
  }
  const checkVersion = (field: string, version: string | undefined): void => {
    if (version === undefined || versions.includes(version)) return;
    faults.push(unknownValue(`${at}.${field}`, version, versions, "Name one of this server's versions."));
  };
  checkVersion("default", server.default);
  checkVersion("canary.version", server.canary?.version);
  server.pins?.forEach(({ version, when }, index) => {
    checkVersion(`pins[${index}].version`, version);
    if (when === undefined || !readsArguments(when)) return;
    faults.push({
      field: `${at}.pins[${index}].when`,
      message: "A pin also decides what is listed, so it cannot read args.",
    });
  });
  const taken = new Set<string>();
  for (const [tool, alias] of Object.entries(server.aliases ?? {})) {
    const field = `${at}.aliases.${tool}`;
    if (taken.has(alias)) faults.push({ field, message: "Another tool has this alias. Choose a different one." });
    if (`${name}__${alias}`.length > EXPOSED_LENGTH) {
      faults.push({
        field,
        message: `With "${name}__" in front, this is over ${EXPOSED_LENGTH} characters. Shorten it.`,
      });
    }
    taken.add(alias);
  }
  return faults;
}

function ruleFaults(config: Config): Fault[] {
  const servers = new Map(Object.entries(config.servers ?? {}));
  return (["grants", "approvals", "limits"] as const).flatMap((kind) =>
    (config[kind] ?? []).flatMap((rule, index): Fault[] => {
      const at = `${kind}[${index}]`;
      const server = rule.server === undefined ? undefined : servers.get(rule.server);
      if (rule.server !== undefined && !server) {
        return [unknownValue(`${at}.server`, rule.server, servers.keys(), "Name a server from servers.")];
      }
      const exposed = toolPatterns(rule).find((pattern) => kind === "grants" && pattern.startsWith(`${rule.server}__`));
      if (exposed) {
        return [
          { field: `${at}.tool`, message: `Leave out "${rule.server}__": a grant uses the upstream's own name.` },
        ];
      }
      if (rule.version === undefined) return [];
      const versions = (server ? [server] : [...servers.values()]).flatMap((each) => Object.keys(versionsOf(each)));
      return versions.includes(rule.version)
        ? []
        : [unknownValue(`${at}.version`, rule.version, versions, "Name a version from servers.")];
    }),
  );
}

function approverFaults({ approvals = [] }: Config): Fault[] {
  return approvals.flatMap(({ approvers }, index) =>
    approvers && approvers.user === undefined && approvers.group === undefined
      ? [{ field: `approvals[${index}].approvers`, message: "Name a user or a group, or leave approvers out." }]
      : [],
  );
}

/** A whole config, checked for shape and sense. `local` allows loopback URLs. */
export function parseConfig(input: unknown, local: boolean): Config {
  const config = parseInput(configSchema, input);
  const faults = [
    ...urlFaults(config, [], local),
    ...Object.entries(config.servers ?? {}).flatMap(([name, server]) => serverFaults(name, server)),
    ...ruleFaults(config),
    ...approverFaults(config),
    ...identityFaults(config),
  ];
  if (faults.length > 0) throw invalid(faults);
  return config;
}
