import { aimAtFleet } from "../fleet/aim.ts";
import { fleetOf } from "../fleet/remote.ts";
import { liveReceipt, previewFleet } from "../fleet/reports.ts";
import { deliver } from "../fleet/survey.ts";
import { tokenSchema } from "../fleet/tokens.ts";
import { currentKeyId } from "../identity/seal.ts";
import { requireFuture } from "../policy/fields.ts";
import { requireSelector, revocationSchema } from "../policy/revocation.ts";
import type { Selector } from "../policy/selector.ts";
import { acknowledge } from "./acknowledge.ts";
import { dryRunQuery } from "./invoke.ts";
import { revocationRoutes } from "./revocation-routes.ts";
import { route } from "./route.ts";
import { templateRoutes } from "./template-routes.ts";

export const fleetRoutes = {
  revokeFleet: route({
    method: "POST",
    path: "/admin/revocations",
    role: "revoke",
    dryRunRole: "read",
    summary: "Revoke in every tenant, present and future. 202 while some are pending. With ?dryRun, show the reach.",
    query: dryRunQuery,
    body: revocationSchema,
    async handle({ env, query, body, operator, reply }) {
      requireFuture("expiresAt", body.expiresAt);
      const selector = requireSelector(body);
      const aim = async (): Promise<Selector> => (body.force ? selector : aimAtFleet(env, selector));
      if (query.dryRun) return previewFleet(env, body, await aim());
      const fleet = fleetOf(env);
      const id = (await fleet.repeatRevocation(body)) ?? (await fleet.revokeFleet(body, await aim(), operator.name));
      await deliver(env, { kind: "revocation", name: id });
      return acknowledge(reply, await fleet.getFleetReceipt(id));
    },
  }),
  listFleetRevocations: route({
    method: "GET",
    path: "/admin/revocations",
    role: "read",
    summary: "List fleet revocations, newest first, without asking the tenants. By default, those in force.",
    query: revocationRoutes.listRevocations.query,
    handle: ({ env, query }) => fleetOf(env).listFleetReceipts(query),
  }),
  getFleetReceipt: route({
    method: "GET",
    path: "/admin/revocations/:id",
    role: "read",
    summary: "Read a fleet receipt, with every tenant's attempts. It outlives the lift.",
    handle: ({ env, params }) => liveReceipt(env, params.id),
  }),
  liftFleet: route({
    method: "DELETE",
    path: "/admin/revocations/:id",
    role: "admin",
    summary: "Lift a fleet revocation. 202 while some tenants are pending.",
    async handle({ env, params, operator, reply }) {
      const revision = await fleetOf(env).liftFleet(params.id, operator.name);
      const { tally } = await deliver(env, { kind: "revocation", name: params.id });
      const receipt = await fleetOf(env).getFleetReceipt(params.id);
      return acknowledge(reply, { ...receipt, revision, inFlight: tally.inFlight });
    },
  }),
  ...templateRoutes,
  createToken: route({
    method: "POST",
    path: "/admin/tokens",
    role: "admin",
    // A token that could make another would outlive its own expiry or deletion, and could act under any name.
    rootOnly: true,
    summary: "Make a named admin token, with the root token. It is shown once.",
    body: tokenSchema,
    handle: ({ env, body, operator }) => fleetOf(env).createToken(body, operator.name),
  }),
  listTokens: route({
    method: "GET",
    path: "/admin/tokens",
    role: "read",
    summary: "List the named admin tokens.",
    handle: async ({ env }) => ({ tokens: await fleetOf(env).listTokens() }),
  }),
  deleteToken: route({
    method: "DELETE",
    path: "/admin/tokens/:id",
    role: "admin",
    summary: "Delete a named admin token, by its id or its name. Its next request is refused.",
    handle: ({ env, params, operator }) => fleetOf(env).deleteToken(params.id, operator.name),
  }),
  reencrypt: route({
    method: "POST",
    path: "/admin/reencrypt",
    role: "admin",
    summary: "Encrypt all that is stored under the first key. 202 while the older keys are still needed.",
    async handle({ env, operator, reply }) {
      const keyId = currentKeyId(env);
      await fleetOf(env).rotateKey(keyId, operator.name);
      const { tally, tenants } = await deliver(env, { kind: "reseal", name: keyId });
      const { resealed, unreadable } = tally;
      // With a mistyped old key nothing can be read, and the right one is needed all the more.
      const oldKeysNeeded = tenants.confirmed < tenants.total || unreadable > 0;
      return acknowledge(reply, { oldKeysNeeded, resealed, unreadable, tenants });
    },
  }),
};
