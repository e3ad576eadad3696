import { expect, test } from "vitest";
import { supportDesk } from "./support/index.ts";

test("in the Worker, a condition passes the digits it allowed and nothing that it could not read", async () => {
  const when = "args.amount <= 5000 && args.to.matches('^[a-z]+$')";
  const { agent, upstream } = await supportDesk({ config: { grants: [{ server: "desk", when }] } });
  const request = () => JSON.stringify(agent.message("tools/call", { name: "desk__echo", arguments: "ARGS" }));
  const call = (json: string) => agent.send(request().replace('"ARGS"', json));

  expect(await call('{"amount":4999.50,"to":"bob"}')).toSucceed();
  expect(upstream.calls[0].text).toContain('{"amount":4999.50,"to":"bob"}');

  for (const json of [
    '{"amount":5001,"to":"bob"}',
    '{"amount":1,"to":"bob!"}',
    '{"amount":"1","to":"bob"}',
    '{"amount":5000.0000000000000001,"to":"bob"}',
    '{"amount":9999,"amount":1,"to":"bob"}',
    '{"amount":1,"Amount":9999,"to":"bob"}',
  ]) {
    expect(await call(json)).not.toSucceed();
  }
  expect(upstream.calls).toHaveLength(1);
});
