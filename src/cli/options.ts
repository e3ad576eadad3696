import { type Command, InvalidArgumentError, Option } from "commander";

export type GatewayOptions = {
  url?: string;
  local?: boolean;
  remote?: boolean;
  state: string;
  json?: boolean;
  tenant?: string;
};

export type FleetOptions = GatewayOptions & { fleet?: boolean };

const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };

export function stateOption(): Option {
  return new Option("--state <folder>", "where local state and generated secrets are kept").default(".callgate");
}

/** A command that talks to a gateway. */
export function gatewayCommand(parent: Command, usage: string, description: string, isDefault = false): Command {
  return parent
    .command(usage, { isDefault })
    .description(description)
    .optionsGroup("Gateway:")
    .option("--url <origin>", "the gateway (or CALLGATE_URL); its token is read from CALLGATE_ADMIN_TOKEN")
    .addOption(new Option("--local", "the one that `callgate dev` serves here").conflicts(["url", "remote"]))
    .addOption(new Option("--remote", "the one that `callgate deploy` deployed from here").conflicts("url"))
    .addOption(stateOption())
    .optionsGroup("Options:")
    .option("--json", "print the result as JSON");
}

/** A command that acts on one tenant. */
export function tenantCommand(parent: Command, usage: string, description: string, isDefault = false): Command {
  return gatewayCommand(parent, usage, description, isDefault).option(
    "-t, --tenant <name>",
    "the tenant (or CALLGATE_TENANT); not needed while there is only one",
  );
}

export function fleetOption(description: string): Option {
  return new Option("--fleet", description).conflicts("tenant");
}

export function templateOption(description: string): Option {
  return new Option("--template <name>", description).conflicts("tenant");
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

/** The parser would keep the last of two values, and `--user alice --user bob` would leave alice her access. */
export function refuseRepeats(command: Command): void {
  for (const option of command.options.filter(({ required, parseArg }) => required && parseArg !== collect)) {
    let times = 0;
    command.on(`option:${option.name()}`, () => {
      if (++times > 1) command.error(`error: ${option.long} is given twice. Run the command once for each value.`);
    });
  }
  command.commands.forEach(refuseRepeats);
}

function timeParser(direction: 1 | -1): (text: string) => string {
  return (text) => {
    if (text === "now") return new Date().toISOString();
    const [, amount, unit = ""] = /^(\d{1,5})([smhdw])$/.exec(text) ?? [];
    if (amount) return new Date(Date.now() + direction * Number(amount) * (UNIT_MS[unit] ?? 0)).toISOString();
    if (/^\d{4}-\d\d-\d\d/.test(text)) return text.length === 10 ? `${text}T00:00:00Z` : text;
    throw new InvalidArgumentError("Give a span such as 30m, 12h or 7d, or a time such as 2030-01-31T12:00:00Z.");
  };
}

/** A time, or a span from now. */
export const futureTime: (text: string) => string = timeParser(1);
/** A time, or a span before now. */
export const pastTime: (text: string) => string = timeParser(-1);

export function positiveInteger(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Give a whole number, 1 or more.");
  return Number(text);
}

/** Numbers keep their digits, so that the gateway judges what was typed. */
export function jsonObject(text: string): Record<string, unknown> {
  const exact = (_: string, value: unknown, context?: { source?: string }): unknown =>
    typeof value === "number" && String(value) !== context?.source
      ? (JSON as JSON & { rawJSON(text?: string): unknown }).rawJSON(context?.source)
      : value;
  try {
    if (text.trimStart().startsWith("{")) return JSON.parse(text, exact) as Record<string, unknown>;
  } catch {
    // The advice below serves for any mistake.
  }
  throw new InvalidArgumentError(`Give a JSON object in single quotes, as in '{"id": 7}'.`);
}
