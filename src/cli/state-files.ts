import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";

type StateFile<T> = {
  path: (folder: string) => string;
  read: (folder: string) => T | undefined;
  write: (folder: string, value: T) => void;
};

export function randomSecret(): string {
  return randomBytes(32).toString("base64url");
}

/** Only its owner can open a new one, and git leaves its secrets out. */
export function makeStateFolder(folder: string): void {
  const created = mkdirSync(folder, { recursive: true, mode: 0o700 });
  const ignore = join(folder, ".gitignore");
  // A folder that was there already may hold the user's own files too.
  if (!existsSync(ignore)) writeFileSync(ignore, created ? "*\n" : "deployment.json*\n*secrets.json*\nupload-*\n");
}

function stateFile<T>(name: string, schema: z.ZodType<T>): StateFile<T> {
  const path = (folder: string): string => join(folder, name);
  return {
    path,
    read(folder) {
      if (!existsSync(path(folder))) return undefined;
      const text = readFileSync(path(folder), "utf8");
      try {
        return schema.parse(JSON.parse(text));
      } catch {
        // The parser's own message would quote the secrets.
        throw new Error(`${path(folder)} cannot be read as Callgate wrote it. Mend or restore it.`);
      }
    },
    write(folder, value) {
      makeStateFolder(folder);
      writeFileSync(`${path(folder)}.new`, `${JSON.stringify(value, null, 2)}\n`, { mode: 0o600, flush: true });
      renameSync(`${path(folder)}.new`, path(folder));
    },
  };
}

const secrets = z.record(z.string(), z.string());

/** The local gateway's own secrets. */
export const localSecretsFile = stateFile(
  "secrets.json",
  z.object({ adminToken: z.string(), encryptionKey: z.string(), demoKey: z.string().optional() }),
);

/** Where `callgate dev` is serving. */
export const servingFile = stateFile("serving.json", z.object({ url: z.string(), pid: z.int() }));

export const deploymentFile = stateFile(
  "deployment.json",
  z.object({ name: z.string(), domain: z.string().optional(), url: z.string().optional(), secrets }),
);

/** Tokens that `init --from` took, by the URL of the server that each belongs to, then by name. */
export const importedFile = stateFile("imported-secrets.json", z.record(z.string(), secrets));

/** Each imported token that `apply` has sent, as gateway, tenant and name. One that is deleted there must stay deleted. */
export const sentFile = stateFile("sent.json", z.array(z.string()));
