/** Set once, from the command line. */
export const settings = { seconds: 10, scale: 1, profile: false, currentCase: "" };

/** A count of things to set up, shrunk by `--scale`. */
export const scaled = (count: number) => Math.max(1, Math.round(count * settings.scale));
