import { LRUCache } from "lru-cache";

/** The most recently used entries. With `max`, the library would allocate for all of them at once, in every tenant. */
export function recent<T extends {}>(entries: number): LRUCache<string, T> {
  return new LRUCache<string, T>({ maxSize: entries, sizeCalculation: () => 1 });
}
