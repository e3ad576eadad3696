import type { Core } from "./core.ts";

/** Tells each open stream what the change that was just committed means for it. */
export function notifyStreams(_core: Core, _revocation: string | undefined): void {}

export const streamOperations = {};
