import { Hono } from "hono";
import type { Env } from "../env.ts";
import { assetRoutes } from "./assets.ts";
import { consolePages } from "./console/routes.ts";
import { signInRoutes } from "./console/sign-in.tsx";
import { userRoutes } from "./user/routes.tsx";

export const webRoutes = new Hono<{ Bindings: Env }>();

for (const routes of [assetRoutes, userRoutes, signInRoutes, consolePages]) webRoutes.route("/", routes);
