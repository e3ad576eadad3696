import { type Core, perTenant } from "./core.ts";

const errandsOf = perTenant(() => new Map<AbortController, () => boolean>());

/**
 * Runs requests that the object itself sends upstream: a handshake, a catalogue read, a token refresh.
 * `isWanted` is asked first and again at every commit; once it says no, the signal is aborted.
 */
export async function errand<T>(
  core: Core,
  isWanted: () => boolean,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const errands = errandsOf(core);
  if (!isWanted()) controller.abort();
  errands.set(controller, isWanted);
  try {
    controller.signal.throwIfAborted();
    const result = await work(controller.signal);
    controller.signal.throwIfAborted();
    return result;
  } finally {
    errands.delete(controller);
  }
}

export function abortUnwantedErrands(core: Core): void {
  for (const [controller, isWanted] of errandsOf(core)) if (core.meta.deleted || !isWanted()) controller.abort();
}
