import { createHash, randomBytes } from "node:crypto";
import { connectAgent } from "../support/index.ts";

/** Nothing listens here: a visit stops at a redirect to it. */
export const REDIRECT = "https://app.example.com/callback";

/** As much of a browser as these flows need: cookies, redirects on loopback, and the provider's sign-in form. */
export function visitor(account = "alice") {
  const cookies = new Map<string, string>();

  async function step(url: string, form?: object, headers = {}) {
    const response = await fetch(url, {
      redirect: "manual",
      ...(form && { method: "POST", body: new URLSearchParams({ ...form }) }),
      headers: {
        cookie: [...cookies].map((pair) => pair.join("=")).join("; "),
        origin: new URL(url).origin,
        ...headers,
      },
    });
    for (const line of response.headers.getSetCookie()) {
      const [, name, value] = /^([^=]+)=([^;]*)/.exec(line)!;
      if (value) cookies.set(name, value);
      else cookies.delete(name);
    }
    const location = response.headers.get("location");
    const next = location === null ? undefined : new URL(location, url);
    return { url, status: response.status, headers: response.headers, text: await response.text(), next };
  }

  async function visit(url: string, form?: object, headers?: object): ReturnType<typeof step> {
    const page = await step(url, form, headers);
    if (page.next?.hostname === "127.0.0.1") return visit(page.next.href);
    return page.text.includes("Company sign-in") ? visit(url, { login: account }) : page;
  }

  return { account, cookies, step, visit };
}

export async function post(url: string, body: string | URLSearchParams) {
  const response = await fetch(url, { method: "POST", body });
  const text = await response.text();
  return { status: response.status, headers: response.headers, body: text && JSON.parse(text) };
}

const form = (fields: object) => new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== undefined));

/** A public OAuth client of a tenant's authorization server, step by step. */
export async function oauthClient(issuer: string, id?: string) {
  const metadata = JSON.stringify({ client_name: "Desk App", redirect_uris: [REDIRECT] });
  const clientId: string = id ?? (await post(`${issuer}/oauth/register`, metadata)).body.client_id;
  const verifier = randomBytes(32).toString("base64url");
  const token = (fields: object) => post(`${issuer}/oauth/token`, form({ client_id: clientId, ...fields }));

  const client = {
    id: clientId,
    url(fields = {}) {
      const code_challenge = createHash("sha256").update(verifier).digest("base64url");
      const request = { response_type: "code", client_id: clientId, redirect_uri: REDIRECT, state: "s 1" };
      const query = form({ ...request, code_challenge, code_challenge_method: "S256", ...fields });
      return `${issuer}/oauth/authorize?${query.toString()}`;
    },
    async code(person = visitor(), fields = {}) {
      const consent = await person.visit(client.url(fields));
      const answer = await person.visit(consent.url, { user: person.account, answer: "allow" });
      const code = answer.next?.searchParams.get("code");
      if (!code) throw new Error(`No code: ${consent.status} ${answer.status} ${answer.text}`);
      return code;
    },
    redeem: (code: string, fields = {}) =>
      token({ grant_type: "authorization_code", code, code_verifier: verifier, redirect_uri: REDIRECT, ...fields }),
    refresh: (refresh_token: string, fields = {}) => token({ grant_type: "refresh_token", refresh_token, ...fields }),
    revoke: (text: string) => post(`${issuer}/oauth/revoke`, form({ client_id: clientId, token: text })),
    async signIn(person = visitor(), fields = {}) {
      const tokens = (await client.redeem(await client.code(person, fields))).body;
      return { ...tokens, agent: await connectAgent(`${issuer}/mcp`, tokens.access_token) };
    },
  };
  return client;
}
