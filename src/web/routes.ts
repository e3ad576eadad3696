import { Hono } from "hono";
import type { Env } from "../env.ts";
import { assetRoutes } from "./assets.ts";

export const webRoutes = new Hono<{ Bindings: Env }>();

webRoutes.route("/", assetRoutes);
