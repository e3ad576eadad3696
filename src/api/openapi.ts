import * as z from "zod";
import { tenantDocumentSchema } from "../policy/template.ts";
import { route, type Route } from "./route.ts";

type JsonSchema = z.core.JSONSchema.BaseSchema;

const problemSchema = z.object({
  type: z.string(),
  title: z.string(),
  status: z.int(),
  detail: z.string(),
  errors: z
    .array(z.object({ field: z.string(), message: z.string(), nearest: z.array(z.string()).optional() }))
    .optional(),
});

const PROBLEM = {
  description: "An RFC 9457 problem that names the field and the fix.",
  content: { "application/problem+json": { schema: { $ref: "#/components/schemas/Problem" } } },
};

function jsonSchemaOf(schema: z.ZodType): JsonSchema {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io: "input" });
  return rest;
}

function parametersOf({ path, query }: Route): object[] {
  const { properties = {}, required = [] } = query ? jsonSchemaOf(query as z.ZodType) : {};
  return [
    ...Array.from(path.matchAll(/:(\w+)/g), ([, name]) => ({
      name,
      in: "path",
      required: true,
      schema: { type: "string" },
    })),
    ...Object.entries(properties).map(([name, schema]) => ({
      name,
      in: "query",
      required: required.includes(name),
      schema,
    })),
  ];
}

function requestBodyOf(body: z.ZodType): object {
  // A config is checked by the object that stores it, so its route takes any body.
  const schema = body instanceof z.ZodUnknown ? { $ref: "#/components/schemas/Config" } : jsonSchemaOf(body);
  return { required: !(body instanceof z.ZodPrefault), content: { "application/json": { schema } } };
}

function describe(routes: Record<string, Route>, origin: string): Record<string, unknown> {
  const paths: Record<string, Record<string, object>> = {};
  for (const [operationId, each] of Object.entries(routes)) {
    (paths[each.path.replaceAll(/:(\w+)/g, "{$1}")] ??= {})[each.method.toLowerCase()] = {
      operationId,
      summary: each.summary,
      security: [{ adminToken: [each.role] }],
      parameters: parametersOf(each),
      requestBody: each.body && requestBodyOf(each.body as z.ZodType),
      responses: { "2XX": { description: "Done. 202 means that a part is still pending." }, default: PROBLEM },
    };
  }
  return {
    openapi: "3.1.0",
    info: { title: "Callgate operator API", version: "1" },
    servers: [{ url: origin }],
    paths,
    components: {
      securitySchemes: { adminToken: { type: "http", scheme: "bearer" } },
      schemas: { Config: jsonSchemaOf(tenantDocumentSchema), Problem: jsonSchemaOf(problemSchema) },
    },
  };
}

const PATH = "/admin/openapi.json";

/** The request that describes the others. */
export function openApiRoute(routes: object): Route<typeof PATH, undefined, undefined, Record<string, unknown>> {
  const openApi: ReturnType<typeof openApiRoute> = route({
    method: "GET",
    path: PATH,
    role: "read",
    anyTenant: true,
    summary: "Describe these requests as an OpenAPI 3.1 document.",
    handle: async ({ origin }) => describe({ ...routes, openApi }, origin),
  });
  return openApi;
}
