import { apiRequest } from "../support/admin.ts";
import type { supportDesk } from "../support/index.ts";

export type Desk = Awaited<ReturnType<typeof supportDesk>>;

/** A client that sends these headers, under one path. `form` posts as a browser would. */
function visitor(origin: string, base: string, headers: Record<string, string>) {
  const send = (method: string, path = "", body?: string, more = {}) =>
    apiRequest(origin, method, base + path, body, { headers: { ...headers, ...more } });
  return {
    send,
    get: (path = "") => send("GET", path),
    form: (path: string, fields = {}, more = {}) =>
      send("POST", path, new URLSearchParams(fields).toString(), {
        "content-type": "application/x-www-form-urlencoded",
        ...more,
      }),
  };
}

function cookieOf(response: { headers: Headers }) {
  return response.headers
    .getSetCookie()
    .map((cookie) => cookie.split(";")[0])
    .join("; ");
}

export async function userLink({ admin }: Pick<Desk, "admin">, user = "alice", body = {}): Promise<string> {
  return (await admin.ok("POST", `/users/${user}/links`, body)).url;
}

export const asAgent = ({ gateway, admin }: Desk, key: string) =>
  visitor(gateway.url, `/t/${admin.name}/me`, { authorization: `Bearer ${key}` });

export async function asPerson(desk: Desk, user = "alice", body = {}) {
  const { gateway, admin } = desk;
  const cookie = cookieOf(await fetch(await userLink(desk, user, body), { redirect: "manual" }));
  return visitor(gateway.url, `/t/${admin.name}/me`, { cookie, origin: gateway.url, accept: "application/json" });
}

export async function consoleLink(
  { gateway }: Pick<Desk, "gateway">,
  body = {},
  token = gateway.token,
): Promise<string> {
  return (await gateway.request("POST", "/admin/console-links", body, { token })).body.url;
}

export async function asOperator({ gateway }: Pick<Desk, "gateway">, token = gateway.token) {
  const signedIn = await visitor(gateway.url, "/console", { origin: gateway.url }).form("/sign-in", { token });
  return visitor(gateway.url, "/console", { cookie: cookieOf(signedIn), origin: gateway.url });
}
