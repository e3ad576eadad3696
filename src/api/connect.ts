import { Hono } from "hono";
import type { Env } from "../env.ts";

export const connectRoutes = new Hono<{ Bindings: Env }>();
