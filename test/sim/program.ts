import * as nodeCrypto from "node:crypto";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, posix } from "node:path";
import { compileFunction } from "node:vm";
// Loads src/ as it is, apart from a plant, with the clock, chance and the network of the simulated world as its globals.
import { transformSync } from "esbuild";
import { LRUCache } from "lru-cache";
import type { Plant } from "./plants.ts";
import { current } from "./world.ts";

const ROOT = join(import.meta.dirname, "../..");
/** The modules whose memory each isolate has to itself. The others keep theirs per open tenant. */
const PER_ISOLATE = /^src\/(gateway\/|identity\/(credential|shared-reads))/;

const now = () => current.world.now + (current.world.actor.skew ?? 0);
const setTimer = (run: () => void, delay = 0) => current.world.after(delay, current.world.actor, run);
const randomBytes = (length: number) => Buffer.from(Array.from({ length }, () => current.world.upTo(255)));
const randomUUID = () =>
  randomBytes(16)
    .toString("hex")
    .replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");

const GLOBALS = {
  Date: class extends Date {
    static override now = now;
    constructor(time = now()) {
      super(time);
    }
  },
  setTimeout: setTimer,
  clearTimeout: (task) => task && (task.run = undefined),
  scheduler: { wait: (delay: number) => current.world.sleep(delay) },
  AbortSignal: {
    any: (signals) => AbortSignal.any(signals),
    timeout(delay: number) {
      const controller = new AbortController();
      setTimer(() => controller.abort(new DOMException("Timed out.", "TimeoutError")), delay);
      return controller.signal;
    },
  },
  crypto: { randomUUID },
  fetch: (url: string, init) => current.world.fetch(url, init),
  IdentityTransformStream: TransformStream,
  console: { log() {}, error: (line: string) => current.world.errors.push(line) },
};

const BUILT_IN = {
  "node:crypto": { ...nodeCrypto, randomBytes, randomUUID },
  // It sets aside room for `max` entries at once, which a short-lived isolate should not pay for.
  "lru-cache": {
    LRUCache: class extends LRUCache<any, any> {
      constructor(options) {
        super({ ...options, max: 32 });
      }
    },
  },
  "cloudflare:workers": {
    DurableObject: function (this: object, ctx, env) {
      Object.assign(this, { ctx, env });
    },
  },
};

const requirePackage = createRequire(import.meta.url);
const packages = new Map<string, unknown>(Object.entries(BUILT_IN));
const unplanted = new Map<string, Function>();

function packageNamed(name: string) {
  if (!packages.has(name)) packages.set(name, requirePackage(name));
  return packages.get(name);
}

function compile(file: string, source = readFileSync(join(ROOT, file), "utf8")) {
  const { code } = transformSync(source, { loader: "ts", format: "cjs", sourcefile: file });
  return compileFunction(`"use strict";${code}`, ["module", "require", ...Object.keys(GLOBALS)], { filename: file });
}

function compilePlanted({ name, file, find, replace }: Plant) {
  const source = readFileSync(join(ROOT, file), "utf8");
  const planted = source.replace(find, replace);
  if (planted === source) throw new Error(`The plant "${name}" no longer fits: ${file} has no ${String(find)}.`);
  return compile(file, planted);
}

export type Program = ReturnType<typeof loadProgram>;

export function loadProgram(plant?: Plant) {
  const planted = plant && compilePlanted(plant);
  const shared = new Map<string, { exports: any }>();

  function load(file: string, own: typeof shared) {
    const modules = PER_ISOLATE.test(file) ? own : shared;
    let module = modules.get(file);
    if (!module) {
      modules.set(file, (module = { exports: {} }));
      if (!unplanted.has(file)) unplanted.set(file, compile(file));
      const require = (name: string) =>
        name.startsWith(".") ? load(posix.join(file, "..", name), modules) : packageNamed(name);
      (file === plant?.file ? planted : unplanted.get(file))!(module, require, ...Object.values(GLOBALS));
    }
    return module.exports;
  }

  return {
    Tenant: load("src/tenant/tenant.ts", shared).Tenant,
    /** The MCP endpoint of a new isolate. */
    newEndpoint: () => load("src/gateway/endpoint.ts", new Map()).serveMcp,
  };
}
