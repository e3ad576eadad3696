import { randomBytes } from "node:crypto";
import { Webhook } from "standardwebhooks";
import { test } from "vitest";
import { AUDIT_LIMITS } from "../../src/policy/limits.ts";
import { readText, serve, startGateway, supportDesk, tool } from "../support/index.ts";
import { repeat, settled, slowCall } from "./desk.ts";

const newKey = () => `whsec_${randomBytes(24).toString("base64")}`;

async function startReceiver() {
  const requests: { path?: string; headers: any; text: string; body: any; status: number }[] = [];
  const answer = { status: 200, headers: {}, hang: false };
  const { origin } = await serve(async (request, response) => {
    const text = await readText(request);
    requests.push({ path: request.url, headers: request.headers, text, body: JSON.parse(text), status: answer.status });
    if (!answer.hang) response.writeHead(answer.status, answer.headers).end();
  });
  const types = (path = "/hook") =>
    requests.filter((each) => each.path === path && each.status === 200).map(({ body }) => body.type);
  return { origin, requests, answer, types };
}

async function withWebhook({ gateway = undefined as any, events = undefined as any, ...config } = {} as any) {
  const receiver = await startReceiver();
  const key = newKey();
  const desk = await supportDesk({ gateway, config });
  await desk.admin.secret("signing", key);
  await desk.admin.status();
  const webhooks = [{ name: "siem", url: `${receiver.origin}/hook`, secret: "signing", events }];
  await desk.admin.configure({ ...desk.config, audit: { webhooks } });
  const state = async () => (await desk.admin.ok("GET", "/audit/status")).sinks.siem;
  return { ...desk, receiver, key, state };
}

test.concurrent("changes, pending approvals and changed definitions arrive signed", async ({ expect }) => {
  const approvals = [{ server: "desk", tool: "close_ticket" }];
  const { gateway, admin, agent, upstream, receiver, key, state } = await withWebhook({ approvals });
  await agent.call("desk__echo");
  expect(await agent.call("desk__close_ticket")).toBeRefused("approval_required");
  upstream.tools[0] = tool("echo", { description: "Something else." });
  await admin.refresh("desk");
  const { id } = await admin.revoke({ server: "desk", tool: "echo" });

  await expect
    .poll(() => receiver.types())
    .toEqual(["config.put", "approval.request", "catalogue.change", "revocation.create"]);
  const verified = receiver.requests.map(({ text, headers }) => new Webhook(key).verify(text, headers));
  expect(verified.at(-1)).toMatchObject({ tenant: admin.name, data: { revocation: id } });
  const [{ text, headers }] = receiver.requests;
  expect(() => new Webhook(newKey()).verify(text, headers)).toThrow("No matching signature");
  await expect.poll(state).toMatchObject({ queued: 0, delivered: 4, dropped: 0, problem: null });
  expect(gateway.logs.join()).not.toContain(key.slice(6));
});

test.concurrent("an agent that keeps trying what its user removed is reported once, and an operator's ban is not", async ({
  expect,
}) => {
  const { gateway, admin, agent, receiver, state } = await withWebhook({ events: ["removed_tool.attempt"] });
  const bob = await admin.agent({ user: "bob" });
  await admin.revoke({ user: "bob" });
  expect(await bob.call("desk__echo")).toBeRefused("revoked");
  await gateway.request("DELETE", `/t/${admin.name}/me/connections/desk`, undefined, { token: agent.key });
  await repeat(10, async () => expect(await agent.call("desk__echo")).toBeRefused("revoked"));
  await expect.poll(state).toMatchObject({ delivered: 1 });
  await gateway.object(admin.name).reset();
  await expect.poll(async () => (await agent.call("desk__echo")).denial.code).toBe("revoked");

  expect(await state()).toMatchObject({ queued: 0, delivered: 1 });
  expect(receiver.requests).toMatchObject([
    { body: { type: "removed_tool.attempt", data: { user: "alice", agent: "support-bot", tool: "echo" } } },
  ]);
});

test.concurrent("a message is tried again under the same id, across a kill and with D1 down, and follows no redirect", async ({
  expect,
}) => {
  const gateway = await startGateway();
  const { admin, receiver, state } = await withWebhook({ gateway });
  await expect.poll(state).toMatchObject({ delivered: 1 });
  Object.assign(receiver.answer, { status: 307, headers: { location: `${receiver.origin}/elsewhere` } });
  await gateway.fail({ d1: true });
  await admin.key();
  await expect
    .poll(state)
    .toMatchObject({ queued: 1, problem: expect.stringContaining("307"), retryAt: expect.any(String) });

  await gateway.kill();
  receiver.answer.status = 200;
  await gateway.restart();

  await expect.poll(() => receiver.types()).toEqual(["config.put", "key.create"]);
  expect(new Set(receiver.requests.slice(1).map(({ path, headers }) => path + headers["webhook-id"])).size).toBe(1);
});

test.concurrent("a receiver that hangs holds up neither calls nor the drain", async ({ expect }) => {
  const { admin, agent, receiver, state, config } = await withWebhook();
  receiver.answer.hang = true;
  await admin.key({ user: "bob" });
  await expect.poll(() => receiver.requests.length).toBeGreaterThan(0);

  expect(await agent.call("desk__echo")).toSucceed();
  await expect.poll(async () => (await admin.status()).auditBacklog).toBe(0);
  expect((await state()).queued).toBeGreaterThan(0);

  await admin.configure(config);
  expect(await state()).toBeUndefined();
});

test.concurrent("messages wait for a usable secret, and two keys sign together", async ({ expect }) => {
  const { admin, receiver, state } = await withWebhook();
  await expect.poll(state).toMatchObject({ delivered: 1 });
  await admin.secret("signing", "not a key");
  await expect.poll(state).toMatchObject({ queued: 1, problem: expect.stringContaining("whsec_") });

  const keys = [newKey(), newKey()];
  await admin.secret("signing", `${keys.join(" ")}\n`);
  await expect.poll(state).toMatchObject({ queued: 0, delivered: 3 });
  const { text, headers } = receiver.requests.at(-1)!;
  for (const key of keys) expect(new Webhook(key).verify(text, headers)).toMatchObject({ type: "secret.put" });
});

test.concurrent("the OTLP sink gets each call with its trace, and the end of one that ran on", async ({ expect }) => {
  const receiver = await startReceiver();
  const desk = await supportDesk();
  const { admin, agent, upstream, config } = desk;
  await admin.secret("collector", "Bearer abc");
  const otlp = { url: `${receiver.origin}/v1/logs`, headers: { authorization: { secret: "collector" } } };
  await admin.configure({ ...config, audit: { otlp } });
  const [traceId, spanId] = ["4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"];
  const traceparent = `00-${traceId}-${spanId}-01`;
  await agent.call("desk__echo", {}, { headers: { traceparent } });
  expect(upstream.calls[0].headers.traceparent).toBe(traceparent);
  await (await slowCall(desk)).end();

  const records = () => receiver.requests.flatMap(({ body }) => body.resourceLogs[0].scopeLogs[0].logRecords);
  const having = (key, stringValue) => expect.arrayContaining([{ key, value: { stringValue } }]);
  const [hang] = await admin.audit({ tool: "hang" });
  const end = { eventName: "callgate.call.end", attributes: having("callgate.callId", hang.callId) };
  await expect.poll(records).toContainEqual(expect.objectContaining(end));
  expect(records().filter((record) => record.traceId)).toMatchObject([
    { eventName: "callgate.call", traceId, spanId, flags: 1, attributes: having("gen_ai.tool.name", "echo") },
  ]);
  expect(receiver.requests[0].headers).toMatchObject({
    authorization: "Bearer abc",
    "content-type": "application/json",
  });

  receiver.answer.status = 400;
  await admin.key();
  await expect
    .poll(async () => (await admin.ok("GET", "/audit/status")).sinks.otlp)
    .toMatchObject({ queued: 0, dropped: 1 });
});

test.concurrent("metrics count calls once across a restart, and logs are JSON lines", async ({ expect }) => {
  const { gateway, admin, agent } = await supportDesk();
  await repeat(3, () => agent.call("desk__echo"));
  await agent.call("made-up__echo");
  await settled(admin);
  await admin.revoke({ server: "desk" });
  await agent.call("desk__echo");
  await gateway.object(admin.name).reset();

  const { text, headers } = await admin.request("GET", "/metrics");
  expect(headers.get("content-type")).toContain("version=0.0.4");
  const lines = text.replaceAll(admin.name, "T").trimEnd().split("\n");
  expect(lines).toEqual(
    expect.arrayContaining([
      'callgate_calls_total{tenant="T",server="desk",decision="allowed"} 3',
      'callgate_calls_total{tenant="T",server="desk",decision="revoked"} 1',
      'callgate_calls_total{tenant="T",server="",decision="unknown_tool"} 1',
      'callgate_call_outcomes_total{tenant="T",server="desk",outcome="ok"} 3',
      'callgate_call_duration_seconds_bucket{tenant="T",server="desk",le="+Inf"} 3',
      'callgate_revocations_active{tenant="T"} 1',
    ]),
  );
  expect(lines.filter((line) => !/^# (HELP|TYPE) \w+ .+$|^\w+\{.+\} [\d.]+$/.test(line))).toEqual([]);
  const logged = () => gateway.logs.filter((line) => line.includes(admin.name)).map((line) => JSON.parse(line));
  await expect.poll(logged).toContainEqual(expect.objectContaining({ event: "change", action: "revocation.create" }));
});

test.concurrent("a full outbox drops its oldest message and counts it", async ({ expect }) => {
  const { gateway, admin, receiver, state } = await withWebhook();
  await expect.poll(state).toMatchObject({ delivered: 1 });
  Object.assign(receiver.answer, { status: 503, headers: { "retry-after": "200" } });
  await admin.key({ user: "first" });
  await expect.poll(state).toMatchObject({ failures: 1 });
  expect(Date.parse((await state()).retryAt)).toBeGreaterThan(Date.now() + 100_000);
  const fill = "UPDATE records SET value = json_set(value, '$.length', ?) WHERE kind = 'outbox'";
  await gateway.object(admin.name).sql(fill, AUDIT_LIMITS.sinkLength);

  await admin.key({ user: "later" });

  expect(await state()).toMatchObject({ queued: 1, dropped: 1 });
});
