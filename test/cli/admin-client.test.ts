import { Validator } from "@seriousme/openapi-schema-validator";
import { Ajv2020 } from "ajv/dist/2020.js";
import { expect, test } from "vitest";
import { ENDPOINTS } from "../../src/client/admin-endpoints.ts";
import { adminClient } from "../../src/client/index.ts";
import { serve, sharedGateway, supportDesk } from "../support/index.ts";

test("the OpenAPI document is valid, and has exactly the client's operations", async () => {
  const document: any = await adminClient(await sharedGateway()).openApi();

  expect(await new Validator().validate(structuredClone(document))).toEqual({ valid: true });
  const described = Object.entries<any>(document.paths).flatMap(([path, methods]) =>
    Object.entries<any>(methods).map(([method, { operationId }]) => [
      operationId,
      `${method.toUpperCase()} ${path.replaceAll(/\{(\w+)\}/g, ":$1")}`,
    ]),
  );
  expect(Object.fromEntries(described)).toEqual(ENDPOINTS);
  const { schema } = document.paths["/admin/tenants/{tenant}/revocations"].post.requestBody.content["application/json"];
  const fits = new Ajv2020({ validateFormats: false }).compile(schema);
  expect([fits({ server: "desk", tool: ["a"] }), fits({ sever: "desk" })]).toEqual([true, false]);
});

test("a refusal carries its fields, and an id cannot turn a request into another", async () => {
  const { gateway, admin: scene, agent } = await supportDesk();
  const [admin, tenant] = [adminClient(gateway), scene.name];

  const missing = admin.revoke({ tenant, body: { server: "dsek" } });
  await expect(missing).rejects.toMatchObject({ status: 422, errors: [{ field: "server", nearest: ["desk"] }] });
  await expect(admin.putTenant({ tenant, body: {}, ifMatch: '"999"' })).rejects.toMatchObject({ status: 412 });
  await expect(admin.deleteKey({ tenant, id: ".." })).rejects.toThrow('The id cannot be ".."');
  await expect(admin.deleteKey({ tenant, id: "../" })).rejects.toMatchObject({ status: 404 });

  expect(await agent.call("desk__close_ticket")).toSucceed();
});

test("a redirect is not followed, and a page is not taken for an acknowledgement", async () => {
  const front = await serve((request, response) =>
    response.writeHead(request.method === "POST" ? 302 : 200, { location: "/", "content-type": "text/html" }).end(),
  );
  const admin = adminClient({ url: front.origin, token: "any" });

  await expect(admin.revokeFleet({ body: { all: true } })).rejects.toMatchObject({ status: 302 });
  await expect(admin.listTokens()).rejects.toThrow("not as Callgate does");
});
