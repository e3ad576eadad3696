// npm runs this before it packs Callgate or installs it from git.
import { execSync } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { loadBundle } from "./bundle.ts";
import { writeSchemaFile } from "./config-file.ts";
import { PACKAGE_ROOT } from "./wrangler.ts";

rmSync(join(PACKAGE_ROOT, "dist", "lib"), { recursive: true, force: true });
execSync("tsc --project tsconfig.build.json", { cwd: PACKAGE_ROOT, stdio: "inherit" });
writeSchemaFile();
await loadBundle();
