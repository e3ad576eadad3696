export const CONDITION_LIMITS = {
  /** Characters in one condition. */
  sourceLength: 4096,
  /** Levels of brackets and calls in one condition. */
  depth: 32,
  /** Macros such as `all` inside one another: each level multiplies the work. */
  nestedMacros: 3,
  /** Instructions in a compiled regular expression. */
  patternSize: 2000,
  /**
   * Steps for all the conditions of one call that need more than their own allowance, in equal shares so
   * that their order cannot matter. A step is about one operator, or 50 ns; no clock is read.
   */
  stepsPerCall: 600_000,
  /** A condition's own allowance, and more for each of its characters. It is ample for one that does not loop. */
  ownSteps: 600,
  stepsPerCharacter: 12,
  /** Steps for reading the keys at the top of the arguments, which all conditions share: about 3,000 keys. */
  topLevelSteps: 100_000,
  /** Steps for a condition that reads only the caller. A list evaluates it for every tool. */
  callerSteps: 100_000,
  /** Characters that a native string operation gets through for one step. */
  charactersPerStep: 16,
  /** Digits of a number, and the size of its exponent. A double ends at 308. */
  numberDigits: 400,
  /** Bytes of an isolate's 128 MB for compiled conditions: about 13,000 that make one comparison. */
  cachedConditionBytes: 20_000_000,
  /** Bytes for compiled regular expressions. */
  cachedPatternBytes: 8_000_000,
} as const;
