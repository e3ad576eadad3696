import * as fc from "fast-check";
import { expect, test } from "vitest";
import { relayedOf } from "../../src/gateway/calls.ts";
import { parseEnvelope } from "../../src/gateway/envelope.ts";
import { outboundRequest } from "../../src/gateway/outbound.ts";
import { answerFor } from "../../src/gateway/results.ts";
import { RpcError } from "../../src/gateway/rpc.ts";
import { type Message, messagesOf } from "../../src/upstream/messages.ts";
import { UpstreamError } from "../../src/upstream/upstream-error.ts";
import { parseJson } from "../support/http.ts";
import { VERSIONS } from "../support/protocol.ts";
import {
  assertSame,
  awkwardString,
  damaged,
  objectOf,
  objectText,
  parseExactly,
  RUNS,
  stringText,
  valueText,
} from "./texts.ts";

type Member = fc.Arbitrary<[string, string]>;

const member = (key: string, value: string | fc.Arbitrary<string>): Member =>
  fc.tuple(stringText(fc.constant(key)), typeof value === "string" ? fc.constant(value) : value);

/** These members in any order, and with them one of `extras` now and then. */
const shuffled = (members: Member[], extras: Member[] = []) =>
  objectOf(
    fc
      .tuple(...members, ...extras)
      .chain((all) =>
        fc.tuple(
          fc.constant(all.slice(0, members.length)),
          fc.subarray(all.slice(members.length), { maxLength: Math.min(1, extras.length) }),
        ),
      )
      .map((parts) => parts.flat())
      .chain((chosen) => fc.shuffledSubarray(chosen, { minLength: chosen.length })),
  );

const idText = fc.oneof(stringText(awkwardString), fc.bigInt().map(String));
const DECOYS = ["name", "Name", "NAME", "arguments", "argumentſ", "method", "Params"].map((key) =>
  member(key, valueText),
);

const requestText = (extras: Member[]) => {
  const named = member("name", stringText(fc.constant("desk__echo")));
  const params = shuffled([named, member("arguments", objectText), member("future", valueText)], extras);
  const head = [member("jsonrpc", '"2.0"'), member("id", idText), member("method", '"tools/call"')];
  return shuffled([...head, member("params", params), member("future", valueText)], extras);
};

function send(text: string, modernClient: boolean, modernUpstream: boolean) {
  const envelope = parseEnvelope(text);
  const visit: any = {
    request: { headers: new Headers() },
    view: { client: { modern: modernClient, capabilities: {} } },
  };
  const relayed = relayedOf(visit, envelope, envelope.id!, "tools/call");
  const { call } = relayed.question;
  const peer = { url: "", auth: {}, protocolVersion: modernUpstream ? VERSIONS.modern : VERSIONS.legacy };
  const route: any = { server: call.server, name: call.name };
  return { call, ...outboundRequest(visit, relayed, route, peer, { id: "ours", params: envelope.params }) };
}

function eventStream(text: string, cuts: number[]) {
  const bytes = Buffer.from(text);
  const places = [0, ...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b)];
  const chunks = places
    .map((place, index) => bytes.subarray(place, places[index + 1]))
    .filter(({ length }) => length > 0);
  const stream = new ReadableStream({
    type: "bytes",
    pull(controller) {
      const chunk = chunks.shift();
      if (chunk) return controller.enqueue(new Uint8Array(chunk));
      controller.close();
      controller.byobRequest?.respond(0);
    },
  });
  return new Response(stream, { headers: { "content-type": "text/event-stream" } });
}

const answerOf = async (text: string): Promise<Message> => (await Array.fromAsync(messagesOf(new Response(text))))[0];

test("a request is sent on unchanged, apart from its id, its name and its era's _meta", () => {
  const property = fc.property(requestText([]), fc.boolean(), fc.boolean(), (text, modernClient, modernUpstream) => {
    const { call, body } = send(text, modernClient, modernUpstream);
    const [given, sent] = [parseExactly(text), parseExactly(body)];
    delete sent.params._meta;
    assertSame(sent, { ...given, id: "ours", params: { ...given.params, name: "echo" } });
    assertSame(parseExactly(call.args!), given.params.arguments);
  });
  return fc.assert(property, RUNS);
});

test("a damaged or two-faced request is refused, or else every reader sees the call that was decided", () => {
  const fold = (key: string) => key.toUpperCase();
  const property = fc.property(fc.oneof(requestText(DECOYS), damaged(requestText([]))), (text) => {
    let sent: ReturnType<typeof send>;
    try {
      const { id, method } = parseEnvelope(text);
      if (id === undefined || method !== "tools/call") return;
      sent = send(text, false, false);
    } catch (error) {
      expect(error).toBeInstanceOf(RpcError);
      expect((error as RpcError).code === -32700).toBe(parseJson(text) === undefined);
      return;
    }
    const { params } = parseExactly(sent.body);
    const lookalikes = (key: string) => Object.keys(params).filter((each) => each !== key && fold(each) === fold(key));
    expect([...lookalikes("name"), ...lookalikes("arguments")]).toEqual([]);
    expect(params.name).toBe(sent.call.name);
    assertSame(params.arguments ?? {}, parseExactly(sent.call.args!));
  });
  return fc.assert(property, RUNS);
});

test("a result comes back unchanged, apart from its id, its URIs and what would pass for the gateway's own words", () => {
  const link = shuffled([member("uri", '"file:///a"'), member("future", valueText)]);
  const meta = shuffled([member("theirs", valueText)], [member("callgate/denial", valueText)]);
  const content = member(
    "content",
    link.map((text) => `[ ${text} ]`),
  );
  const result = shuffled([content, member("structuredContent", objectText), member("_meta", meta)]);
  const answer = shuffled([member("id", '"ours"'), member("result", result), member("future", valueText)]);
  const property = fc.asyncProperty(
    answer,
    idText,
    fc.boolean(),
    fc.boolean(),
    async (text, id, modernClient, modernUpstream) => {
      const how = { id, method: "tools/call", modernClient, modernUpstream, server: "desk" };
      const expected = { ...parseExactly(text), id: parseExactly(id) };
      expected.result.content[0].uri = "file://desk__/a";
      delete expected.result._meta["callgate/denial"];
      if (modernClient) expected.result.resultType = "complete";
      assertSame(parseExactly(answerFor(await answerOf(text), how).text), expected);
    },
  );
  return fc.assert(property, RUNS);
});

test("an event stream gives the same messages however it is cut into chunks", () => {
  const ending = fc.constantFrom("\n", "\r\n", "\r");
  const cuts = fc.array(fc.nat(), { maxLength: 20 });
  const property = fc.asyncProperty(
    fc.array(objectText, { maxLength: 4 }),
    ending,
    cuts,
    async (texts, end, places) => {
      const events = texts.map((text) => [
        ": hello",
        "event: message",
        ...text.split(/[\r\n]+/).map((line) => `data: ${line}`),
        "",
        "",
      ]);
      const stream = eventStream(`\ufeff${events.map((lines) => lines.join(end)).join("")}`, places);
      const messages = await Array.fromAsync(messagesOf(stream));
      assertSame(
        messages.map(({ text }) => parseExactly(text)),
        texts.map(parseExactly),
      );
    },
  );
  return fc.assert(property, RUNS);
});

test("a damaged answer is read as JSON.parse reads it, or is reported as unreadable", () => {
  const property = fc.asyncProperty(
    damaged(objectText).map((text) => text.toWellFormed()),
    async (text) => {
      const read = await answerOf(text).catch((error) => error);
      if (parseJson(text) === undefined) expect(read).toBeInstanceOf(UpstreamError);
      else if (text.trim().startsWith("{")) assertSame(parseExactly(read.text), parseExactly(text));
    },
  );
  return fc.assert(property, RUNS);
});
