import { afterAll, expect } from "vitest";
import { stopAll } from "./cleanup.ts";
import { denialOf, describeOutcome, succeeded } from "./outcome.ts";

declare module "vitest" {
  interface Matchers {
    /** A result that is not a refusal, a tool error or a JSON-RPC error. */
    toSucceed(): void;
    /** A refusal with this code and, if given, these further fields, such as `{ reached: "maybe" }`. */
    toBeRefused(code: string, fields?: object): void;
  }
}

afterAll(stopAll);

expect.extend({
  toSucceed(outcome) {
    return {
      pass: succeeded(outcome),
      message: () => `expected ${this.isNot ? "no " : ""}success, got ${describeOutcome(outcome)}`,
    };
  },
  toBeRefused(outcome, code, fields = {}) {
    const expected = { code, ...fields };
    return {
      pass: this.equals(denialOf(outcome), expect.objectContaining(expected)),
      message: () =>
        `expected ${this.isNot ? "no" : "the"} refusal ${JSON.stringify(expected)}, got ${describeOutcome(outcome)}`,
    };
  },
});
