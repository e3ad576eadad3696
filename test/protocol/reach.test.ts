import { describe, expect, test } from "vitest";
import { ERAS, supportDesk, type Agent } from "../support/index.ts";
import { ERA_PAIRS, LIBRARY, speaking } from "./helpers.ts";

const CASES = ERA_PAIRS.flatMap((pair) =>
  ["shared", "per-server"].flatMap((url) => ["JSON", "SSE"].map((form) => ({ ...pair, url, form }))),
);

/** Every request that names an item. */
function tryEverything(agent: Agent, prefix: string) {
  const uri = `doc://${prefix}guide`;
  const complete = (ref) => agent.request("completion/complete", { ref, argument: { name: "id", value: "" } });
  async function subscribe() {
    if (agent.era === "legacy") return agent.request("resources/subscribe", { uri });
    const stream = await agent.listen({ resourceSubscriptions: [uri] });
    if (!stream.sse) return stream.done;
    await expect.poll(() => stream.messages[0]?.params.notifications.resourceSubscriptions).toEqual([uri]);
    return {};
  }
  return Promise.all([
    agent.call(`${prefix}echo`),
    agent.request("prompts/get", { name: `${prefix}greet` }),
    agent.request("resources/read", { uri }),
    agent.request("resources/read", { uri: `ticket://${prefix}open/1` }),
    complete({ type: "ref/prompt", name: `${prefix}greet` }),
    complete({ type: "ref/resource", uri: `ticket://${prefix}open/{id}` }),
    subscribe(),
  ]);
}

async function listSizes(agent: Agent) {
  const methods = ["tools/list", "prompts/list", "resources/list", "resources/templates/list"];
  const answers = await Promise.all(methods.map((method) => agent.request(method)));
  return answers.map(({ result }) => Object.values(result).find(Array.isArray)!.length);
}

test.each(CASES)(
  "what is revoked or ungranted is out of reach of every method: $client client, $server upstream, $url URL, $form",
  async ({ client, server, url, form }) => {
    const place = { era: client, server: url === "shared" ? undefined : "desk" };
    const prefix = url === "shared" ? "desk__" : "";
    const { admin, agent, upstream } = await supportDesk({
      upstream: { ...LIBRARY, ...speaking(server), sse: form === "SSE" },
      config: { grants: [{ server: "desk", user: "alice" }] },
      agent: place,
    });
    const bob = await admin.agent({ user: "bob" }, place);
    for (const answer of await tryEverything(agent, prefix)) expect(answer).toSucceed();
    expect(await listSizes(agent)).toEqual([4, 1, 2, 1]);

    await admin.revoke({ server: "desk", user: "alice" });
    upstream.requests.length = 0;
    for (const answer of await tryEverything(agent, prefix)) expect(answer).toBeRefused("revoked", { reached: "no" });
    for (const answer of await tryEverything(bob, prefix)) expect(answer).toBeRefused("unknown_tool");
    for (const each of [agent, bob]) {
      expect(await listSizes(each)).toEqual([0, 0, 0, 0]);
      await each.request("logging/setLevel", { level: "debug" });
      await each.request("resources/unsubscribe", { uri: `doc://${prefix}guide` });
      await each.notify("notifications/roots/list_changed");
    }
    expect(upstream.requests).toEqual([]);
  },
);

describe.each(ERAS)("a %s client", (era) => {
  test("cannot reach a hidden tool by another name, URL, batch or spelling", async () => {
    const { admin, agent, upstream } = await supportDesk({ agent: { era } });
    expect(await agent.call("desk__close_ticket")).toSucceed();
    await admin.revoke({ server: "desk", tool: "close_ticket" });
    upstream.requests.length = 0;

    const names = ["desk__close_ticket", "close_ticket", "Close_Ticket", "close_ticket ", "desk__desk__close_ticket"];
    for (const url of [admin.mcpUrl({ isolate: 1 }), admin.mcpUrl({ server: "desk" })]) {
      for (const name of names) expect((await agent.call(name, {}, { url })).denial, name).toBeDefined();
    }
    const allowed = agent.message("tools/call", { name: "desk__echo" });
    const text = JSON.stringify(allowed);
    for (const body of [
      [allowed, agent.message("tools/call", { name: "desk__close_ticket" })],
      text.replace('"name":', '"name":"close_ticket","name":'),
      text.replace('"name":', '"NAME":"close_ticket","name":'),
      text.replace('"params":', '"paramſ":{"name":"close_ticket"},"params":'),
    ]) {
      expect((await agent.send(body)).status).toBe(400);
    }
    await agent.notify("tools/call", { name: "desk__close_ticket" });
    expect(upstream.requests).toEqual([]);
  });

  test("is refused methods that the gate does not know, and those of the other era", async () => {
    const { agent, upstream } = await supportDesk({ upstream: LIBRARY, agent: { era, server: "desk" } });
    const foreign = era === "modern" ? ["resources/subscribe", "ping"] : ["subscriptions/listen", "tasks/get"];
    for (const method of ["tools/run", "tasks/list", "constructor", ...foreign]) {
      expect((await agent.request(method, { name: "echo", uri: "doc://guide" })).error.code, method).toBe(-32601);
    }
    expect(upstream.requests).toEqual([]);
  });
});
