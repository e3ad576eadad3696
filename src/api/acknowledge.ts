import type { Coverage } from "../fleet/jobs.ts";

/** A change to the fleet is acknowledged with 200 only once every tenant has committed it. */
export function acknowledge<Receipt extends { tenants: Coverage }>(
  reply: { status: number },
  receipt: Receipt,
): Receipt {
  if (receipt.tenants.confirmed < receipt.tenants.total) reply.status = 202;
  return receipt;
}
