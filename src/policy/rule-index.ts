import type { Caller } from "./caller.ts";
import { matchesWhat, matchesWho, type Selector, type Target, toolPatterns } from "./selector.ts";

export interface Rule {
  /** As `explain` reports it: `grants[2]`, or a revocation's id. */
  id: string;
  /** Its place among the rules of its kind. */
  order: number;
  selector: Selector;
}

export interface RuleIndex<R extends Rule> {
  add(rule: R): void;
  remove(rule: R): void;
  /** The rules whose who and what fields fit, in order. `scope` and `when` are left to `decide`. */
  matching(caller: Caller, target: Target): R[];
  /** The rules whose who fields fit, whatever they are aimed at. */
  about(caller: Caller): R[];
}

/** Rules by the tool or server that they name. A name shared by both only costs a comparison. */
type Shelf<R> = Map<string, Set<R>>;

const ANY = "";

function whoOf({ key, user, agent, group }: Selector): string {
  return key ?? user ?? agent ?? group ?? ANY;
}

/** A name as it is, and a pattern as its longer literal end: `list_*` for `list_*_all`, and `*` if it has none. */
function literalOf(pattern: string): string {
  if (!pattern.includes("*")) return pattern;
  const [head, tail] = [pattern.slice(0, pattern.indexOf("*") + 1), pattern.slice(pattern.lastIndexOf("*"))];
  return head.length >= tail.length ? head : tail;
}

function whatOf(selector: Selector): readonly string[] {
  const names = toolPatterns(selector).map(literalOf);
  return names.includes("*") ? [selector.server ?? selector.host ?? ANY] : names;
}

/** Files each rule under its narrowest who and what, so that a call meets only the rules that could concern it. */
export function ruleIndex<R extends Rule>(rules: Iterable<R>, generous: boolean = false): RuleIndex<R> {
  const shelves = new Map<string, Shelf<R>>();
  const filedAs = (name: string): string => (generous && name.includes("@") ? name.toLowerCase() : name);

  function shelvesOf({ key, user, email, agent, groups }: Caller): Shelf<R>[] {
    const found: Shelf<R>[] = [];
    if (shelves.size === 0) return found;
    for (const name of [ANY, key, user, email, agent, ...groups]) {
      const shelf = name === undefined ? undefined : shelves.get(filedAs(name));
      if (shelf && !found.includes(shelf)) found.push(shelf);
    }
    return found;
  }

  /** The lengths of the literal ends that patterns have been filed under. */
  const heads = new Set<number>();
  const tails = new Set<number>();

  /** Every name that a rule about this target may be filed under. */
  function namesOf({ server, host, tool, exposed }: Target): string[] {
    const names = [ANY, server, host];
    for (const name of [tool, generous ? exposed : undefined]) {
      if (name === undefined) continue;
      names.push(name);
      for (const length of heads) if (length <= name.length) names.push(`${name.slice(0, length)}*`);
      for (const length of tails) if (length <= name.length) names.push(`*${name.slice(-length)}`);
    }
    return names;
  }

  function ordered(found: R[]): R[] {
    return found.length < 2 ? found : [...new Set(found)].toSorted((a, b) => a.order - b.order);
  }

  const index: RuleIndex<R> = {
    add(rule: R): void {
      const who = filedAs(whoOf(rule.selector));
      const shelf = shelves.get(who) ?? new Map<string, Set<R>>();
      shelves.set(who, shelf);
      for (const what of whatOf(rule.selector)) {
        shelf.set(what, (shelf.get(what) ?? new Set<R>()).add(rule));
        if (what.includes("*")) (what.endsWith("*") ? heads : tails).add(what.length - 1);
      }
    },
    remove(rule: R): void {
      const who = filedAs(whoOf(rule.selector));
      const shelf = shelves.get(who);
      for (const what of whatOf(rule.selector)) {
        shelf?.get(what)?.delete(rule);
        if (shelf?.get(what)?.size === 0) shelf.delete(what);
      }
      if (shelf?.size === 0) shelves.delete(who);
    },
    matching(caller: Caller, target: Target): R[] {
      const found: R[] = [];
      const names = shelves.size === 0 ? [] : namesOf(target);
      for (const shelf of shelvesOf(caller)) {
        for (const what of names) {
          const filed = shelf.get(what);
          if (!filed) continue;
          for (const rule of filed) {
            const { selector } = rule;
            if (matchesWho(selector, caller, generous) && matchesWhat(selector, target, generous)) found.push(rule);
          }
        }
      }
      return ordered(found);
    },
    about(caller: Caller): R[] {
      const filed = shelvesOf(caller).flatMap((shelf) => [...shelf.values()].flatMap((set) => [...set]));
      return ordered(filed.filter(({ selector }) => matchesWho(selector, caller, generous)));
    },
  };
  for (const rule of rules) index.add(rule);
  return index;
}
