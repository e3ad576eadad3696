import { Hono } from "hono";
import type { Env } from "../env.ts";

export const webRoutes = new Hono<{ Bindings: Env }>();
