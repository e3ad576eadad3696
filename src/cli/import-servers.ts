import * as z from "zod";
import type { AuthConfig } from "../policy/auth-config.ts";
import { isObject } from "../policy/json.ts";
import { urlFault } from "../policy/url-guard.ts";

export type Imported = {
  servers: Record<string, { url: string; auth?: AuthConfig }>;
  /** By the server's URL, then by name. */
  secrets: Record<string, Record<string, string>>;
  /** Secrets whose value the file leaves to a variable or a prompt. */
  unset: string[];
  /** Why a server was left out, or what about it needs a look. */
  notes: string[];
};

const strings = z.record(z.string(), z.union([z.null().transform(() => ""), z.coerce.string()]));

const entrySchema = z.object({
  type: z.string().optional(),
  url: z.string().optional(),
  serverUrl: z.string().optional(),
  httpUrl: z.string().optional(),
  headers: strings.nullish(),
  args: z.array(z.coerce.string()).nullish(),
  env: strings.nullish(),
  command: z.unknown().optional(),
  disabled: z.boolean().optional(),
  enabled: z.boolean().optional(),
  oauth: z.unknown().optional(),
  auth: z.unknown().optional(),
});

type Entry = z.output<typeof entrySchema>;
type Remote = { url: string; headers: Record<string, string> };

const VARIABLE = /\$\{[^}]*\}|^(Bearer )?\$[A-Z_]\w*$/;
const SET_BY_CALLGATE = /^(mcp-.*|content-.*|accept(-encoding)?|host|connection)$/i;
const SECRET_IN_URL = /[?&][^=&]*(key|token|secret|auth|password|sig)[^=&]*=|[/=](?=[\w-]*\d)[\w-]{32,}/i;

const STDIO =
  "runs as a local process, which a Worker cannot start. Use its vendor's remote URL, " +
  "serve it over Streamable HTTP, or leave it in your client, where Callgate does not govern it.";

/** Claude and Cursor say `mcpServers`, Claude Code also by project; VS Code says `servers`, in settings under `mcp`. */
function entriesOf(file: unknown): [string, unknown][] {
  if (!isObject(file)) return [];
  const inner = [file.mcp, ...(isObject(file.projects) ? Object.values(file.projects) : [])].flatMap(entriesOf);
  return [...[file.mcpServers, file.servers].filter(isObject).flatMap(Object.entries<unknown>), ...inner];
}

/** A remote server, also one behind the mcp-remote bridge. */
function remoteOf({ url, serverUrl, httpUrl, headers, args, env, command }: Entry): Remote | undefined {
  const direct = httpUrl ?? url ?? serverUrl;
  if (direct !== undefined) return { url: direct.trim(), headers: headers ?? {} };
  const words = args ?? [];
  const bridged = words.find((word) => /^https?:\/\//.test(word));
  if (!bridged || ![command, ...words].some((word) => /^mcp-remote(@|$)/.test(String(word)))) return undefined;
  const given = words.filter((_, index) => words[index - 1] === "--header");
  const pairs = given.map((header) => {
    const [name = "", ...value] = header.replaceAll(/\$\{(\w+)\}/g, (all, key: string) => env?.[key] ?? all).split(":");
    return [name.trim(), value.join(":")];
  });
  return { url: bridged, headers: Object.fromEntries(pairs) as Record<string, string> };
}

function obstacle({ url }: Remote, { type }: Entry): string | undefined {
  if (VARIABLE.test(url)) return "has a variable in its URL. Add it with the URL written out.";
  if (SECRET_IN_URL.test(url)) {
    return "seems to have a token in its URL, and a config can be read back. Add it with the token under auth.";
  }
  if (type === "sse" || /\/sse\/?$/.test(url)) {
    return "uses the retired SSE transport. Add it with its Streamable HTTP URL, which often ends in /mcp.";
  }
  const fault = urlFault(url, true);
  return fault && `has a URL that Callgate cannot use. ${fault}`;
}

function slug(text: string, length: number): string {
  const words = text.normalize("NFKD").replaceAll(/\p{M}/gu, "");
  return words
    .replaceAll(/[^A-Za-z0-9_-]+|[_-]{2,}/g, "-")
    .replaceAll(/[_-]{2,}/g, "-")
    .slice(0, length)
    .replaceAll(/^[_-]|[_-]$/g, "");
}

function unused(name: string, isTaken: (name: string) => boolean): string {
  let candidate = name;
  for (let number = 2; isTaken(candidate); number++) candidate = `${slug(name, 28)}-${number}`;
  return candidate;
}

/** Any header may be a credential, so every value becomes a secret. */
function authOf(server: string, { url, headers }: Remote, imported: Imported): AuthConfig | undefined {
  const keep = (part: string, value: string): string => {
    const isTaken = (name: string): boolean =>
      imported.unset.includes(name) || Object.values(imported.secrets).some((each) => Object.hasOwn(each, name));
    const name = unused(`${server}-${slug(part, 28).toLowerCase()}`, isTaken);
    if (value === "" || VARIABLE.test(value)) imported.unset.push(name);
    else (imported.secrets[url] ??= {})[name] = value;
    return name;
  };
  let bearer: string | undefined;
  const further: Record<string, { secret: string }> = {};
  for (const [name, value] of Object.entries(headers).filter(([name]) => !SET_BY_CALLGATE.test(name))) {
    const token = name.toLowerCase() === "authorization" ? /^\s*Bearer\s+(.*)$/is.exec(value)?.[1] : undefined;
    if (token === undefined) further[name] = { secret: keep(name, value.trim()) };
    else bearer = keep("token", token.trim());
  }
  const hasFurther = Object.keys(further).length > 0;
  if (bearer) return { type: "bearer", secret: bearer, ...(hasFurther && { headers: further }) };
  return hasFurther ? { type: "headers", headers: further } : undefined;
}

function importEntry(label: string, value: unknown, imported: Imported): string | undefined {
  const { data: entry } = entrySchema.safeParse(value);
  if (!entry) return "is left out: its entry cannot be read as a server.";
  if (entry.disabled || entry.enabled === false) return "is left out: it is switched off.";
  const remote = remoteOf(entry);
  if (!remote) return entry.command ? `is left out: it ${STDIO}` : "is left out: it has no url.";
  const reason = obstacle(remote, entry);
  if (reason) return `is left out: it ${reason}`;
  const name = unused(slug(label, 32) || "server", (each) => Object.hasOwn(imported.servers, each));
  const auth = authOf(name, remote, imported) ?? ((entry.oauth ?? entry.auth) ? { type: "oauth" as const } : undefined);
  imported.servers[name] = { url: remote.url, ...(auth && { auth }) };
  return name === label ? undefined : `is named ${name} here.`;
}

/** The remote servers in an MCP client's settings. */
export function importServers(file: unknown): Imported {
  const imported: Imported = { servers: {}, secrets: {}, unset: [], notes: [] };
  for (const [label, value] of new Map(entriesOf(file).map((entry) => [JSON.stringify(entry), entry])).values()) {
    const remark = importEntry(label, value, imported);
    if (remark) imported.notes.push(`${JSON.stringify(label)} ${remark}`);
  }
  return imported;
}
