import { loadBundle } from "../../src/cli/bundle.ts";

/** Builds once, so that the test files do not all build at the same time. */
export async function setup() {
  // A Worker that does not build fails the tests that start it, with this error, and leaves the others running.
  await loadBundle().catch(() => {});
}
