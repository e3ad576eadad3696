import type { Caller, Credential } from "../policy/caller.ts";
import type { Core } from "./core.ts";
import { requireParty } from "./credentials.ts";

function whoIs(core: Core, credential: Credential): Caller {
  return requireParty(core, credential).caller;
}

export const selfServiceOperations = { whoIs };
