import { writeFileSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import type { Unstable_RawConfig } from "wrangler";
import { makeStateFolder } from "./state-files.ts";
import { PACKAGE_ROOT } from "./wrangler.ts";

export type DeployConfig = { file: string; name: string; database: string; secrets: string[] };

/**
 * Writes the package's wrangler.toml out again in the state folder, under the deployment's name. Wrangler keeps
 * caches and resource ids beside its config, and an installed package may be read-only or be replaced.
 */
export async function writeDeployConfig(
  state: string,
  chosen: { name?: string; domain?: string },
): Promise<DeployConfig> {
  const { experimental_readRawConfig } = await import("wrangler");
  const source = join(PACKAGE_ROOT, "wrangler.toml");
  const { rawConfig: base } = experimental_readRawConfig({ config: source }) as { rawConfig: Unstable_RawConfig };
  const { name = base.name ?? "callgate", domain } = chosen;
  const inPackage = (path = ""): string => relative(resolve(state), resolve(PACKAGE_ROOT, path));
  const [audit] = base.d1_databases ?? [];
  // Two gateways in one account must not share an audit.
  const own = name === base.name ? {} : { database_name: `${name}-audit`, database_id: undefined };
  const database = { ...audit, ...own, migrations_dir: inPackage(audit?.migrations_dir) };
  const config = {
    ...base,
    name,
    main: inPackage(base.main),
    tsconfig: inPackage(base.tsconfig),
    d1_databases: [database],
    ...(domain && { routes: [{ pattern: domain, custom_domain: true }] }),
  };
  const file = resolve(state, "wrangler.json");
  makeStateFolder(state);
  writeFileSync(file, `${JSON.stringify(config, null, 2)}\n`);
  return { file, name, database: database.database_name ?? "", secrets: base.secrets?.required ?? [] };
}
