import { WorkerEntrypoint } from "cloudflare:workers";
import type { Env } from "../env.ts";

/** For other Workers in the same account. Only a service binding can reach it. */
export class Gateway extends WorkerEntrypoint<Env> {}
