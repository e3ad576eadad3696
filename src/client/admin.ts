import type { Fault } from "../policy/problem.ts";
import { DOWNLOADS, ENDPOINTS, type Operation, type Shapes } from "./admin-endpoints.ts";

export type AdminOptions = {
  /** The gateway's origin. */
  url: string;
  token: string;
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
};

type Extras = { ifMatch?: string; signal?: AbortSignal; onResponse?: (response: Response) => void };

type Query<Given> = { [Key in Exclude<keyof Given, "dryRun">]?: Key extends "cursor" ? string : Given[Key] };

type Body<Given> = unknown extends Given
  ? { body: object }
  : undefined extends Given
    ? { body?: Given }
    : { body: Given };

/** The path's parameters by name, beside `query` and `body`. */
export type AdminInput<Name extends Operation> = Record<Shapes[Name]["params"], string> &
  Body<Shapes[Name]["body"]> & { query?: Query<NonNullable<Shapes[Name]["query"]>> } & Extras;

export type AdminResult<Name extends Operation> = Shapes[Name]["result"] extends "response"
  ? Response
  : Exclude<Shapes[Name]["result"], { dryRun: true }>;

export type AdminPreview<Name extends Operation> = Extract<Shapes[Name]["result"], { dryRun: true }>;

type Method<Name extends Operation> = ({} extends AdminInput<Name>
  ? (input?: AdminInput<Name>) => Promise<AdminResult<Name>>
  : (input: AdminInput<Name>) => Promise<AdminResult<Name>>) &
  ([AdminPreview<Name>] extends [never]
    ? unknown
    : (input: AdminInput<Name> & { dryRun: true }) => Promise<AdminPreview<Name>>);

export type AdminClient = { [Name in Operation]: Method<Name> };

type AnyInput = Extras & { query?: object; body?: unknown; dryRun?: boolean } & Record<string, unknown>;

/** An answer that is not a success. With a `status` of 0 none came, and the request may have been carried out. */
export class AdminError extends Error {
  override readonly name: string = "AdminError";
  readonly status: number;
  readonly errors: Fault[];

  constructor(status: number, detail: string, errors: Fault[] = []) {
    super(detail);
    this.status = status;
    this.errors = errors;
  }
}

function segment(name: string, value: unknown): string {
  // A URL drops such a segment, which would turn the deletion of a key into the deletion of its tenant.
  if (typeof value !== "string" || /^\.{0,2}$/.test(value)) {
    throw new TypeError(`The ${name} cannot be ${JSON.stringify(value)}.`);
  }
  return encodeURIComponent(value);
}

async function readAnswer(response: Response, origin: string): Promise<unknown> {
  const { ok, status, headers } = response;
  const type = headers.get("content-type") ?? "";
  if (ok && type.startsWith("application/json")) return response.json();
  if (type.startsWith("application/problem+json")) {
    const { detail, errors } = (await response.json()) as { detail: string; errors?: Fault[] };
    throw new AdminError(status, detail, errors);
  }
  await response.body?.cancel();
  throw new AdminError(status, `${origin} answered ${status}, but not as Callgate does. Check the URL.`);
}

/** The operator API, with one method for each of its operations. It never repeats a request or follows a redirect. */
export function adminClient({ url, token, fetch: send = fetch }: AdminOptions): AdminClient {
  const { origin } = new URL(url);
  // The runtime's own complaint about a header would quote the token.
  if (!/^[\x20-\x7e]+$/.test(token.trim())) throw new TypeError("The admin token must be one line of ASCII text.");

  async function request(name: Operation, input: AnyInput = {}): Promise<unknown> {
    const { query, body, dryRun, ifMatch, signal, onResponse } = input;
    const [method, pattern = ""] = ENDPOINTS[name].split(" ");
    const target = new URL(
      pattern.replaceAll(/:(\w+)/g, (_, param: string) => segment(param, input[param])),
      origin,
    );
    for (const [key, value] of Object.entries<unknown>({ ...query, dryRun })) {
      if (value !== undefined) target.searchParams.set(key, String(value as string));
    }
    const headers = {
      authorization: `Bearer ${token.trim()}`,
      ...(body !== undefined && { "content-type": "application/json" }),
      ...(ifMatch !== undefined && { "if-match": ifMatch }),
    };
    const init = { method, headers, body: JSON.stringify(body), signal, redirect: "manual" as const };
    const response = await send(target.href, init).catch((error: Error) => {
      if (signal?.aborted) throw error;
      const { message } = error.cause instanceof Error ? error.cause : error;
      throw new AdminError(0, `There is no answer from ${origin}${message && `: ${message}`}.`);
    });
    onResponse?.(response);
    return response.ok && name in DOWNLOADS ? response : readAnswer(response, origin);
  }

  const names = Object.keys(ENDPOINTS) as Operation[];
  const methods = names.map((name) => [name, (input?: AnyInput) => request(name, input)]);
  return Object.fromEntries(methods) as AdminClient;
}
