import { randomId, seal, unseal } from "../identity/seal.ts";
import { recent } from "../policy/cache.ts";
import { LIMITS } from "../policy/limits.ts";
import { type Capabilities, carriedCapabilities, type Client } from "../policy/protocol.ts";
import type { Arrival } from "./context.ts";
import { invalidParams } from "./rpc.ts";

const opened = recent<{ owner: string; client: Client }>(10_000);

/** The id holds all there is to a session, sealed to its caller. So it is good at any isolate, and after any deploy. */
export function newSessionId({ env, tenant }: Arrival, holder: string, declared: Capabilities): string {
  const capabilities = carriedCapabilities({ modern: false, capabilities: declared }, false);
  if (JSON.stringify(capabilities).length > LIMITS.capabilitiesLength) {
    throw invalidParams(`The capabilities are over the limit of ${LIMITS.capabilitiesLength} characters.`);
  }
  const client: Client = { modern: false, capabilities, session: randomId("ses") };
  return seal(env, ["session", tenant, holder], client);
}

/** Undefined if the id was not given to this caller. */
export function openSessionId({ env, tenant }: Arrival, holder: string, id: string): Client | undefined {
  const owner = `${tenant}/${holder}`;
  const known = opened.get(id);
  if (known?.owner === owner) return known.client;
  const client = unseal<Client>(env, ["session", tenant, holder], id);
  if (client) opened.set(id, { owner, client });
  return client;
}
