import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.{ts,tsx}"],
    globalSetup: "test/support/global-setup.ts",
    setupFiles: "test/support/setup.ts",
    // Tests mostly wait for workerd, so no core needs to be left free.
    maxWorkers: "100%",
    silent: "passed-only",
    // Generous, because they only bound a failure: tests poll, and the benchmark checks speed.
    testTimeout: 60_000,
    hookTimeout: 90_000,
    expect: { poll: { timeout: 20_000, interval: 25 } },
  },
});
