import { Hono } from "hono";
import type { Env } from "../env.ts";

export const loginRoutes = new Hono<{ Bindings: Env }>();
