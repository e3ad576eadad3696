export type Labels = Record<string, string>;
export type Sample = [labels: Labels, value: number, suffix?: string];

export interface Family {
  name: string;
  type: "counter" | "gauge" | "histogram";
  help: string;
  samples: Sample[];
}

export const PROMETHEUS_TYPE = "text/plain; version=0.0.4; charset=utf-8";

function labelText(labels: Labels): string {
  const quoted = (value: string): string => value.replace(/[\\"]/g, "\\$&").replaceAll("\n", "\\n");
  return Object.entries(labels)
    .map(([label, value]) => `${label}="${quoted(value)}"`)
    .join(",");
}

/** Prometheus's text format. Every sample gets the `common` labels. */
export function prometheusText(families: Family[], common: Labels): string {
  const lines = families.flatMap(({ name, type, help, samples }) => [
    `# HELP ${name} ${help}`,
    `# TYPE ${name} ${type}`,
    ...samples.map(
      ([labels, value, suffix = ""]) => `${name}${suffix}{${labelText({ ...common, ...labels })}} ${value}`,
    ),
  ]);
  return `${lines.join("\n")}\n`;
}
