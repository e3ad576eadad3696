import { expect, vi } from "vitest";
import type { Agent, Gateway } from "../support/index.ts";

type Admin = ReturnType<Gateway["tenant"]>;

export const repeat = (times: number, work: (index: number) => Promise<unknown>) =>
  Promise.all(Array.from({ length: times }, (_, index) => work(index)));

/** `expect.poll` cannot tell which of several concurrent tests called it. */
const until = (check: () => unknown) => vi.waitFor(check, { timeout: 20_000, interval: 25 });

export const settled = (admin: Admin) => until(async () => expect((await admin.status()).running).toBe(0));

/** The id that the tenant's rows are under, once D1 has them all. */
export async function idOf(gateway: Gateway, admin: Admin): Promise<string> {
  await admin.audit({ callId: "none" });
  return (await gateway.d1("SELECT id FROM tenants WHERE name = ?", admin.name))[0].id;
}

/** The last step of a verification. */
export async function verify(admin: Admin, query = {}) {
  for (let steps = 1, search = new URLSearchParams(query); ; steps++) {
    const answer = await admin.ok("GET", `/audit/verify?${search.toString()}`);
    if (!answer.next) return { ...answer, steps };
    expect(answer.intact).toBeNull();
    search.set("cursor", answer.next);
  }
}

export async function exported(admin: Admin, query = {}) {
  const answer = await admin.request("GET", `/audit/export?${new URLSearchParams(query).toString()}`);
  expect(answer.status).toBe(200);
  return answer.text;
}

/** Starts a call that the upstream holds, and has its row written while it runs. Gives a function that ends it. */
export async function slowCall({ admin, agent, upstream }: { admin: Admin; agent: Agent; upstream }) {
  const before = upstream.calls.length;
  const call = agent.call("desk__hang");
  await until(() => expect(upstream.calls).toHaveLength(before + 1));
  const [{ seq, outcome }] = await admin.audit({ tool: "hang" });
  expect(outcome).toBe("running");
  async function end() {
    upstream.release();
    await call;
    await settled(admin);
  }
  return { seq: seq as number, end };
}
