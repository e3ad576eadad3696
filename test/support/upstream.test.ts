import { describe, expect, test } from "vitest";
import { connectAgent, ERAS, startUpstream } from "./index.ts";
import { connectSdk1, connectSdk2 } from "./sdk.ts";

// The other tests trust the test upstream and the raw agent, so the official clients check them here.
describe.for([false, true])("with sse: %s", (sse) => {
  test.for([
    { era: "legacy", stateful: true, connect: connectSdk1 },
    { era: "legacy", stateful: false, connect: connectSdk2 },
    { era: "modern", stateful: false, connect: connectSdk2 },
  ] as const)("an official client works with the $era test upstream", async ({ connect, ...options }) => {
    const upstream = await startUpstream({ ...options, sse, token: "secret" });
    const client = await connect(upstream.url, "secret");

    expect((await client.listTools()).tools).toHaveLength(4);
    expect(await client.call("echo", { a: 1 })).toMatchObject({ content: [{ text: '{"a":1}' }] });
    expect(await client.call("missing")).not.toSucceed();
  });

  test.for(ERAS)("the %s test upstream holds a call, and sees it aborted", async (era) => {
    const upstream = await startUpstream({ era, sse, stateful: era === "legacy" });
    const agent = await connectAgent(upstream.url, undefined, { era });
    const abort = new AbortController();
    const kept = agent.call("hang");
    void agent.call("hang", {}, { signal: abort.signal }).catch(() => {});
    await expect.poll(() => upstream.calls).toHaveLength(2);

    abort.abort();
    await expect.poll(() => upstream.calls.filter((call) => call.aborted)).toHaveLength(1);
    upstream.release();

    expect(await kept).toSucceed();
  });
});

test.for(ERAS)("the %s test upstream refuses the other era", async (era) => {
  const upstream = await startUpstream({ era });
  const other = ERAS.find((each) => each !== era);
  const agent = await connectAgent(upstream.url, undefined, { era: other, initialize: false });

  expect(await agent.call("echo")).toMatchObject({ status: 400 });
});
