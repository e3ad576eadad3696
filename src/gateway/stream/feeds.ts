import type { FeedPlan } from "../../tenant/streams/wire.ts";
import { type Feed, type FeedHost, startFeed } from "./feed.ts";

/** The feeds of one client's stream. */
export interface Feeds {
  /** Makes them these and no others. What is refused stops at once. */
  apply(plans: FeedPlan[]): void;
  ready(): Promise<unknown>;
  get(id: string): Feed | undefined;
  stop(tidily: boolean): Promise<unknown>;
}

/** A session's stream carries whatever the session has asked for. Any other is opened for one purpose. */
function purposeOf({ protocolVersion, sessionId, lookout, subscriptions }: FeedPlan): string {
  return sessionId ?? JSON.stringify([protocolVersion, lookout, subscriptions.map(({ uri }) => uri)]);
}

export function feedsOf(host: FeedHost): Feeds {
  const current = new Map<string, Feed>();
  /** Also those that go on until their successor is open, so that no update falls between the two. */
  const running = new Set<Feed>();
  let isLate = false;

  function start(plan: FeedPlan): void {
    const previous = current.get(plan.id);
    const feed = startFeed(host, plan, isLate);
    current.set(plan.id, feed);
    running.add(feed);
    void feed.done.then(() => running.delete(feed));
    void feed.ready.then(() => previous?.stop(true));
  }

  return {
    apply(plans: FeedPlan[]): void {
      const byId = new Map(plans.map((plan) => [plan.id, plan]));
      for (const id of current.keys()) if (!byId.has(id)) current.delete(id);
      for (const plan of plans) {
        const feed = current.get(plan.id);
        if (!feed || purposeOf(feed.plan) !== purposeOf(plan)) start(plan);
      }
      for (const feed of running) {
        const plan = byId.get(feed.plan.id);
        const { sessionId } = feed.plan;
        if (!plan || (sessionId !== undefined && sessionId !== plan.sessionId)) feed.stop(plan !== undefined);
        else feed.plan = { ...plan, sessionId };
      }
      isLate = true;
    },
    ready: () => Promise.all([...current.values()].map(({ ready }) => ready)),
    get: (id) => current.get(id),
    stop(tidily: boolean): Promise<unknown> {
      current.clear();
      for (const feed of running) feed.stop(tidily);
      return Promise.all([...running].map(({ done }) => done));
    },
  };
}
