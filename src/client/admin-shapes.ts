import type { z } from "zod";
import type { Routes } from "../api/routes.ts";

/** The keys are made anew, or the compiler would write a property's type as its declaration names it. */
type Plain<T> = T extends readonly unknown[]
  ? { [Index in keyof T]: Plain<T[Index]> }
  : T extends object
    ? { [Key in keyof T as `${Key & string}`]: Plain<T[Key]> }
    : T;

type ShapeOf<R extends Routes[keyof Routes]> = {
  path: R["path"];
  params: keyof Parameters<R["handle"]>[0]["params"];
  query: [NonNullable<R["query"]>] extends [never] ? undefined : Partial<z.output<NonNullable<R["query"]>>>;
  body: [NonNullable<R["body"]>] extends [never] ? undefined : z.input<NonNullable<R["body"]>>;
  result: Awaited<ReturnType<R["handle"]>> extends Response ? "response" : Awaited<ReturnType<R["handle"]>>;
};

declare function spelledOut<T>(): Plain<T>;

/**
 * Never run, and imported for its type only. The compiler writes an inferred type out in full, so the published
 * declarations hold the routes' shapes and not the Worker's modules, which need the Workers runtime's types.
 */
export const shapes = spelledOut<{ [Name in keyof Routes]: ShapeOf<Routes[Name]> }>();
