export interface DiffLine {
  change: "same" | "removed" | "added";
  text: string;
}

/** Pairs of lines that are compared. Past it, the part that differs is shown as removed and added whole. */
const COMPARISONS = 1_000_000;

function marked(change: DiffLine["change"], lines: string[]): DiffLine[] {
  return lines.map((text) => ({ change, text }));
}

/** By the longest common subsequence. */
function align(before: string[], after: string[]): DiffLine[] {
  if (before.length * after.length > COMPARISONS) return [...marked("removed", before), ...marked("added", after)];
  const width = after.length + 1;
  const lengths = new Uint16Array((before.length + 1) * width);
  const common = (old: number, now: number): number => lengths[old * width + now] ?? 0;
  for (let old = before.length - 1; old >= 0; old--) {
    for (let now = after.length - 1; now >= 0; now--) {
      lengths[old * width + now] =
        before[old] === after[now]
          ? common(old + 1, now + 1) + 1
          : Math.max(common(old + 1, now), common(old, now + 1));
    }
  }
  const lines: DiffLine[] = [];
  let [old, now] = [0, 0];
  while (old < before.length && now < after.length) {
    const change =
      before[old] === after[now] ? "same" : common(old + 1, now) >= common(old, now + 1) ? "removed" : "added";
    lines.push({ change, text: (change === "added" ? after[now] : before[old]) ?? "" });
    if (change !== "added") old++;
    if (change !== "removed") now++;
  }
  return [...lines, ...marked("removed", before.slice(old)), ...marked("added", after.slice(now))];
}

/** Every line of both texts, in order. None is left out, since a reviewer must see all that they accept. */
export function diffLines(before: string[], after: string[]): DiffLine[] {
  const shortest = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shortest && before[head] === after[head]) head++;
  while (head + tail < shortest && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const middle = align(before.slice(head, before.length - tail), after.slice(head, after.length - tail));
  return [...marked("same", after.slice(0, head)), ...middle, ...marked("same", after.slice(after.length - tail))];
}
