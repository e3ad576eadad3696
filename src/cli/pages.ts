/** The items of every page of a list. */
export async function* everyItem<Page extends { next: string | null }, Item>(
  read: (cursor: string | undefined) => Promise<Page>,
  itemsOf: (page: Page) => Item[],
): AsyncGenerator<Item> {
  let cursor: string | undefined;
  do {
    const page = await read(cursor);
    yield* itemsOf(page);
    cursor = page.next ?? undefined;
  } while (cursor !== undefined);
}
