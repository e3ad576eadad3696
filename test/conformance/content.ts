import { setTimeout as pause } from "node:timers/promises";
import { completable, fromJsonSchema, ResourceTemplate, type McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const WAV = "UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQIAAAAAAA==";
const image = { type: "image", data: PNG, mimeType: "image/png" } as const;

export const text = (value: string) => ({ type: "text", text: value }) as const;
export const say = (value: string) => ({ content: [text(value)] });
export const fromUser = (...contents) => ({
  messages: contents.map((content) => ({ role: "user" as const, content })),
});
const embed = (uri: string, mimeType: string, value: string) =>
  ({ type: "resource", resource: { uri, mimeType, text: value } }) as const;

/** Registers a tool that takes no arguments. The suite wants a description on each. */
export function tool(server: McpServer, name: string, handler) {
  server.registerTool(name, { description: name.replaceAll("_", " ") }, handler);
}

/** The keywords and names are the ones that the suite looks for in the list. */
const CONTACT_SCHEMA = JSON.parse(`{
  "$schema": "https://json-schema.org/draft/2020-12/schema",
  "type": "object",
  "$defs": { "address": { "$anchor": "addressDef", "type": "object",
    "properties": { "street": { "type": "string" }, "city": { "type": "string" } } } },
  "properties": {
    "name": { "type": "string" }, "phone": { "type": "string" }, "email": { "type": "string" },
    "address": { "$ref": "#/$defs/address" },
    "contactMethod": { "type": "string", "enum": ["phone", "email"] }
  },
  "allOf": [{ "anyOf": [{ "required": ["phone"] }, { "required": ["email"] }] }],
  "if": { "properties": { "contactMethod": { "const": "phone" } }, "required": ["contactMethod"] },
  "then": { "required": ["phone"] },
  "else": { "required": ["email"] },
  "additionalProperties": false
}`);
const contact = fromJsonSchema(CONTACT_SCHEMA);
const regional = fromJsonSchema<{ region: string }>({
  type: "object",
  properties: { region: { type: "string", "x-mcp-header": "Region" } },
  required: ["region"],
});

export function addTools(server: McpServer) {
  const fixed = {
    test_simple_text: [text("This is a simple text response for testing.")],
    test_image_content: [image],
    test_audio_content: [{ type: "audio", data: WAV, mimeType: "audio/wav" }],
    test_embedded_resource: [embed("test://embedded-resource", "text/plain", "This is an embedded resource content.")],
    test_multiple_content_types: [
      text("Multiple content types test:"),
      image,
      embed("test://mixed-content-resource", "application/json", '{"test":"data","value":123}'),
    ],
  };
  for (const [name, content] of Object.entries(fixed)) tool(server, name, () => ({ content }));

  tool(server, "test_error_handling", () => {
    throw new Error("This tool intentionally returns an error for testing");
  });
  for (const name of ["test_tool_with_logging", "test_logging_tool"]) {
    tool(server, name, async ({ mcpReq }) => {
      for (const stage of ["execution started", "processing data", "execution completed"]) {
        await mcpReq.log("info", `Tool ${stage}`);
        await pause(20);
      }
      return say("Logged three messages.");
    });
  }
  tool(server, "test_tool_with_progress", async ({ mcpReq }) => {
    const progressToken = mcpReq._meta?.progressToken;
    for (const progress of progressToken === undefined ? [] : [0, 50, 100]) {
      await mcpReq.notify({ method: "notifications/progress", params: { progressToken, progress, total: 100 } });
      await pause(50);
    }
    return say("Finished.");
  });
  tool(server, "test_reconnection", async () => {
    await pause(100);
    return say("Answered on the first stream.");
  });
  server.registerTool(
    "json_schema_2020_12_tool",
    { description: "Tool with JSON Schema 2020-12 features", inputSchema: contact },
    () => say("Saved."),
  );
  server.registerTool(
    "test_custom_header",
    { description: "Mirrors an argument in a header", inputSchema: regional },
    ({ region }) => say(region),
  );
}

export function addResources(server: McpServer) {
  const fixed = {
    "static-text": { mimeType: "text/plain", text: "This is the content of the static text resource." },
    "static-binary": { mimeType: "image/png", blob: PNG },
    "watched-resource": { mimeType: "text/plain", text: "Nothing has changed." },
  };
  for (const [name, body] of Object.entries(fixed)) {
    const uri = `test://${name}`;
    server.registerResource(name, uri, { description: name, mimeType: body.mimeType }, () => ({
      contents: [{ uri, ...body }],
    }));
  }
  const template = new ResourceTemplate("test://template/{id}/data", { list: undefined });
  server.registerResource("template", template, { description: "Data by id" }, (uri, { id }) => {
    const data = JSON.stringify({ id, templateTest: true, data: `Data for ID: ${String(id)}` });
    return { contents: [{ uri: uri.href, mimeType: "application/json", text: data }] };
  });
}

export function addPrompts(server: McpServer) {
  server.registerPrompt("test_simple_prompt", { description: "Plain text" }, () =>
    fromUser(text("This is a simple prompt for testing.")),
  );
  server.registerPrompt("test_prompt_with_image", { description: "An image" }, () =>
    fromUser(image, text("Please analyze the image above.")),
  );
  const arg1 = completable(z.string(), (start) => ["paris", "park", "test"].filter((word) => word.startsWith(start)));
  server.registerPrompt(
    "test_prompt_with_arguments",
    { description: "Two arguments", argsSchema: z.object({ arg1, arg2: z.string() }) },
    (args) => fromUser(text(`Prompt with arguments: arg1='${args.arg1}', arg2='${args.arg2}'`)),
  );
  server.registerPrompt(
    "test_prompt_with_embedded_resource",
    { description: "A resource", argsSchema: z.object({ resourceUri: z.string() }) },
    ({ resourceUri }) =>
      fromUser(
        embed(resourceUri, "text/plain", "Embedded resource content for testing."),
        text("Please process the embedded resource above."),
      ),
  );
}
