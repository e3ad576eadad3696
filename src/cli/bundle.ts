import { createHash } from "node:crypto";
import { existsSync, globSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import type { Unstable_Config } from "wrangler";
import { IS_INSTALLED, PACKAGE_ROOT, wrangler } from "./wrangler.ts";

/** What `wrangler deploy` would upload, with the parts of wrangler.toml that a local run needs. */
export type Bundle = {
  /** Of the sources it was built from. */
  digest: string;
  script: string;
  name: string;
  compatibilityDate: string | undefined;
  compatibilityFlags: string[];
  vars: Unstable_Config["vars"];
  objects: { name: string; class_name: string }[];
  databases: { binding: string; migrations: Migration[] }[];
};

export type Migration = { name: string; statements: string[] };

export const BUNDLE_FOLDER: string = join(PACKAGE_ROOT, "dist", "worker");
const BUNDLE_FILE = join(BUNDLE_FOLDER, "bundle.json");
const SOURCES = ["src/**/*.*", "migrations/*.sql", "wrangler.toml", "tsconfig.json", "package*.json"];

/** The production bundle, built only if a source has changed since the last time. */
export async function loadBundle(): Promise<Bundle> {
  const built = existsSync(BUNDLE_FILE) ? (JSON.parse(readFileSync(BUNDLE_FILE, "utf8")) as Bundle) : undefined;
  if (built !== undefined && IS_INSTALLED) return built;
  const digest = digestSources();
  return built?.digest === digest ? built : build(digest);
}

function digestSources(): string {
  const hash = createHash("sha256");
  for (const path of globSync(SOURCES, { cwd: PACKAGE_ROOT, exclude: ["src/cli/**", "src/client/**"] }).sort()) {
    hash.update(`\0${path}\0`).update(readFileSync(join(PACKAGE_ROOT, path)));
  }
  return hash.digest("hex");
}

async function build(digest: string): Promise<Bundle> {
  mkdirSync(BUNDLE_FOLDER, { recursive: true });
  // Built aside and renamed into place, so that two commands starting together never read half a bundle.
  const scratch = mkdtempSync(`${BUNDLE_FOLDER}-`);
  try {
    const [settings] = await Promise.all([readSettings(), wrangler(["deploy", "--dry-run", "--outdir", scratch])]);
    const bundle = { digest, script: readFileSync(join(scratch, "index.js"), "utf8"), ...settings };
    writeFileSync(join(scratch, "bundle.json"), JSON.stringify(bundle));
    for (const file of ["index.js", "bundle.json"]) renameSync(join(scratch, file), join(BUNDLE_FOLDER, file));
    return bundle;
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

async function readSettings(): Promise<Omit<Bundle, "digest" | "script">> {
  // Loading wrangler takes over a second, which a warm start should not pay.
  const { unstable_readConfig, unstable_splitSqlQuery } = await import("wrangler");
  const config: Unstable_Config = unstable_readConfig({ config: join(PACKAGE_ROOT, "wrangler.toml") });
  const readMigrations = (folder = "migrations"): Migration[] =>
    globSync(`${folder}/*.sql`, { cwd: PACKAGE_ROOT })
      .sort()
      .map((path) => ({
        name: basename(path),
        statements: unstable_splitSqlQuery(readFileSync(join(PACKAGE_ROOT, path), "utf8")),
      }));
  return {
    name: config.name ?? "callgate",
    compatibilityDate: config.compatibility_date,
    compatibilityFlags: config.compatibility_flags,
    vars: config.vars,
    objects: config.durable_objects.bindings,
    databases: config.d1_databases.map((database) => ({
      binding: database.binding,
      migrations: readMigrations(database.migrations_dir),
    })),
  };
}
