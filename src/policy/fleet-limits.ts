const SECOND = 1000;
const MINUTE = 60 * SECOND;

export const FLEET_LIMITS = {
  /** Characters in one variable of a template. */
  varLength: 2048,
  /** Secrets in one template, all of which travel with each change to it. */
  secretsPerTemplate: 200,
  /** Admin tokens a second, in one isolate, that are looked up without having worked there before. */
  unknownTokensPerSecond: 100,
  /** Tenants that one request or alarm reaches. The free plan allows it 1,000 subrequests inside Cloudflare. */
  tenantsPerStep: 500,
  /** Tenants that are asked at once, not counting those that have outlasted `FLEET_TIMES.patience`. */
  lanes: 100,
  /** Tenants that are named in one answer. The counts are always whole. */
  tenantsNamed: 1000,
  /** Agents in a fleet receipt, and reasons for tenants that are pending. */
  detailsShown: 100,
  /** Deletes of a deleted tenant's events in one request or alarm. */
  purgesPerStep: 20,
} as const;

/** Spans in milliseconds. */
export const FLEET_TIMES = {
  /** How long a tenant holds up its lane. It may still answer after that. */
  patience: 1 * SECOND,
  /** How long a tenant has to confirm a revocation or answer a question. Longer than it waits for its cut calls. */
  answer: 5 * SECOND,
  /** How long it has for a change after which it also waits for upstreams. */
  slowAnswer: 10 * SECOND,
  /** How long one request goes on through the fleet. What is left of a change falls to the alarm. */
  request: 45 * SECOND,
  firstRetry: 1 * SECOND,
  /** The longest pause before tenants that did not answer are tried again. */
  lastRetry: 30 * SECOND,
  /** The same for tenants that answered with a refusal, which only an operator can mend. */
  lastRetryOfRefusal: 15 * MINUTE,
  /** A write to D1 that was on its way when its tenant was erased has landed by then. */
  lastPurge: 1 * MINUTE,
} as const;
