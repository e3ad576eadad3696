import type { Config } from "../../policy/config.ts";
import { invalid, Problem } from "../../policy/problem.ts";
import { type Desk, orMistake } from "./desk.tsx";
import { overviewPage } from "./overview.tsx";

async function addToConfig({ ask, form }: Desk): Promise<void> {
  const { name = "", url, token, grant } = form;
  const reply: { status: number; headers: Record<string, string> } = { status: 200, headers: {} };
  const [document, { servers }, { secrets }] = await Promise.all([
    ask("getTenant", { reply }),
    ask("status"),
    ask("listSecrets"),
  ]);
  const secret = `${name}-token`;
  if (Object.hasOwn(servers, name)) throw invalid([{ field: "name", message: "A server has this name already." }], 409);
  if (token !== undefined && secrets.some((each) => each.name === secret)) {
    throw invalid(
      [{ field: "token", message: `It would replace the secret ${secret}. Delete that, or choose another name.` }],
      409,
    );
  }
  const config = document as Config;
  const auth = token === undefined ? undefined : { type: "bearer", secret };
  const grants = grant === undefined ? config.grants : [...(config.grants ?? []), { server: name }];
  const change = {
    body: { ...config, servers: { ...config.servers, [name]: { url, auth } }, grants },
    headers: new Headers({ "if-match": reply.headers.etag ?? "" }),
  };
  if (token !== undefined) {
    // Checked first, so that a mistake leaves no secret behind.
    await ask("putTenant", { ...change, query: { dryRun: "1" } });
    await ask("putSecret", { params: { name: secret }, body: { value: token } });
  }
  await ask("putTenant", change);
}

export async function addServer(desk: Desk): Promise<Response> {
  const result = await orMistake(addToConfig(desk));
  return result instanceof Problem ? overviewPage(desk, result) : desk.c.redirect(desk.base, 303);
}
