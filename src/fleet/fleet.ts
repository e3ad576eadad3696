import { DurableObject } from "cloudflare:workers";
import type { Env } from "../env.ts";

/** Orders fleet changes and the creation of tenants. It is never on the call path. */
export class Fleet extends DurableObject<Env> {}
