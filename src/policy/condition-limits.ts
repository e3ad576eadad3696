export const CONDITION_LIMITS = {
  /** Characters in one condition. */
  sourceLength: 4096,
  /** Levels of brackets and calls in one condition. */
  depth: 32,
  /** Macros such as `all` inside one another: each level multiplies the work. */
  nestedMacros: 3,
  /** Instructions in a compiled regular expression. */
  patternSize: 2000,
  /** Steps for one condition. A step is about one operator; no clock is read. */
  steps: 500_000,
  /** Steps for all the conditions of one call, in equal shares so that their order cannot matter. */
  stepsPerCall: 5_000_000,
  /** The smallest share, which is ample for a condition that does not loop over the arguments. */
  leastSteps: 1000,
  /** Characters that a native string operation gets through for one step. */
  charactersPerStep: 16,
  /** Digits of a number, and the size of its exponent. A double ends at 308. */
  numberDigits: 400,
  /** Compiled conditions kept in memory, and the characters of their sources in all. */
  cachedConditions: 20_000,
  cachedCharacters: 2_000_000,
  /** Compiled regular expressions kept in memory. */
  cachedPatterns: 1000,
} as const;
