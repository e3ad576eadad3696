import { expect } from "vitest";
import { ERAS, type Agent, type Era, type Gateway, type Upstream } from "../support/index.ts";

export const UPDATED = "notifications/resources/updated";

/** A server with something of every kind. */
export const LIBRARY = {
  prompts: [{ name: "greet", arguments: [{ name: "who" }] }],
  resources: [
    { uri: "doc://guide", name: "guide" },
    { uri: "doc://notes", name: "notes" },
  ],
  resourceTemplates: [{ uriTemplate: "ticket://open/{id}", name: "ticket" }],
};

export const ERA_PAIRS = ERAS.flatMap((client) => ERAS.map((server) => ({ client, server })));

/** An upstream of this era that can hold a notification stream. */
export const speaking = (era: Era) => ({ era, stateful: era === "legacy" });

/** A stream that has said its first word. */
export async function opened(agent: Agent, filter?: object, how?: object) {
  const stream = await agent.listen(filter, how);
  expect(stream.sse, stream.text).toBe(true);
  await expect.poll(() => (agent.era === "modern" ? stream.messages : stream.text).length).toBeGreaterThan(0);
  return stream;
}

/** The lists that a stream has been told have changed, in order. */
export const changes = ({ messages }) =>
  messages.flatMap(({ method }) => /^notifications\/(\w+)\/list_changed$/.exec(method)?.[1] ?? []);

/** The requests behind the upstream's open streams, once there are this many. */
export async function feedsAt(upstream: Upstream, count: number) {
  await expect.poll(() => upstream.streams.size).toBe(count);
  return [...upstream.streams.values()];
}

/** Waits until the object has no work due within the hour, and gives its count of requests. */
export async function quiet(gateway: Gateway, tenant: string) {
  const nextAlarm = async () => (await gateway.object(tenant).alarm()) ?? Infinity;
  await expect.poll(nextAlarm, { interval: 250 }).toBeGreaterThan(Date.now() + 3_000_000);
  return (await gateway.usage(tenant)).objectRequests;
}

export const textOf = ({ result }) => result.content[0].text;
