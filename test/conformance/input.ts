import { randomBytes } from "node:crypto";
import {
  acceptedContent,
  CLIENT_CAPABILITIES_META_KEY,
  createRequestStateCodec,
  inputRequired,
  inputResponse,
  type McpServer,
} from "@modelcontextprotocol/server";
import { z } from "zod";
import { fromUser, say, text, tool } from "./content.ts";

// Every tool here returns `input_required`. On an older-era session, the SDK turns that into
// requests to the client, so one definition serves both eras.

export const states = createRequestStateCodec<string>({ key: randomBytes(32) });

const form = (message: string, properties, required: string[] = []) =>
  inputRequired.elicit({ message, requestedSchema: { type: "object", properties, required } });
export const ask = (message: string, field: string, type = "string") => form(message, { [field]: { type } }, [field]);
const sample = (prompt: string) => inputRequired.createMessage({ ...fromUser(text(prompt)), maxTokens: 100 });
export const askName = { user_name: ask("What is your name?", "name") };

/** Asks until every request has an answer, then reports the answers. */
async function gather({ mcpReq }, inputRequests, report: string, state?: string) {
  const answered = Object.keys(inputRequests).every(
    (key) => inputResponse(mcpReq.inputResponses, key).kind !== "missing",
  );
  if (answered && mcpReq.requestState() === state) return say(`${report} ${JSON.stringify(mcpReq.inputResponses)}`);
  return inputRequired({ inputRequests, requestState: state && (await states.mint(state)) });
}

const options = ["option1", "option2", "option3"];
const titled = ["First", "Second", "Third"].map((title, index) => ({ const: `value${index + 1}`, title }));
const FORMS = {
  test_elicitation_sep1034_defaults: {
    name: { type: "string", default: "John Doe" },
    age: { type: "integer", default: 30 },
    score: { type: "number", default: 95.5 },
    status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
    verified: { type: "boolean", default: true },
  },
  test_elicitation_sep1330_enums: {
    untitledSingle: { type: "string", enum: options },
    titledSingle: { type: "string", oneOf: titled },
    legacyEnum: { type: "string", enum: ["opt1", "opt2", "opt3"], enumNames: ["One", "Two", "Three"] },
    untitledMulti: { type: "array", items: { type: "string", enum: options } },
    titledMulti: { type: "array", items: { anyOf: titled } },
  },
};

export function addInput(server: McpServer) {
  server.registerTool(
    "test_sampling",
    { description: "Asks the client's model", inputSchema: z.object({ prompt: z.string() }) },
    ({ prompt }, context) => gather(context, { reply: sample(prompt) }, "LLM response:"),
  );
  server.registerTool(
    "test_elicitation",
    { description: "Asks the user", inputSchema: z.object({ message: z.string() }) },
    ({ message }, context) => {
      const fields = { username: { type: "string" }, email: { type: "string" } };
      return gather(context, { reply: form(message, fields, Object.keys(fields)) }, "User response:");
    },
  );
  for (const [name, fields] of Object.entries(FORMS)) {
    tool(server, name, (context) => gather(context, { reply: form("Fill this in", fields) }, "Elicitation completed:"));
  }
  tool(server, "test_missing_capability", (context) => gather(context, { reply: sample("Hello") }, "Sampled:"));
  tool(server, "test_streaming_elicitation", (context) => gather(context, askName, "Answered:"));

  const roots = { client_roots: inputRequired.listRoots() };
  const greeting = { greeting: sample("Generate a greeting") };
  const confirm = { confirm: ask("Please confirm", "ok", "boolean") };
  const rounds = {
    elicitation(context) {
      const name = acceptedContent(context.mcpReq.inputResponses, "user_name")?.name;
      return typeof name === "string" ? say(`Hello, ${name}!`) : inputRequired({ inputRequests: askName });
    },
    sampling: (context) => gather(context, { capital_question: sample("What is the capital of France?") }, "Sampled:"),
    list_roots: (context) => gather(context, roots, "Roots:"),
    request_state: (context) => gather(context, confirm, "state-ok", "confirming"),
    tampered_state: (context) => gather(context, confirm, "state-ok", "signed"),
    multiple_inputs: (context) => gather(context, { ...askName, ...greeting, ...roots }, "Got:", "three"),
    multi_round(context) {
      const state = context.mcpReq.requestState();
      const named = state === "second" || (state === "first" && context.mcpReq.inputResponses?.step1);
      return named
        ? gather(context, { step2: ask("Step 2: What is your favorite color?", "color") }, "Got:", "second")
        : gather(context, { step1: ask("Step 1: What is your name?", "name") }, "Got:", "first");
    },
    capabilities(context) {
      const has = context.mcpReq.envelope?.[CLIENT_CAPABILITIES_META_KEY] ?? {};
      return gather(context, { ...(has.elicitation && askName), ...(has.sampling && greeting) }, "Got:");
    },
  };
  for (const [name, handler] of Object.entries(rounds)) tool(server, `test_input_required_result_${name}`, handler);

  server.registerPrompt("test_input_required_result_prompt", { description: "Asks for its context" }, ({ mcpReq }) => {
    const answer = acceptedContent(mcpReq.inputResponses, "user_context");
    const user_context = ask("What context should the prompt use?", "context");
    return answer ? fromUser(text(JSON.stringify(answer))) : inputRequired({ inputRequests: { user_context } });
  });
}
