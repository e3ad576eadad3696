import { ERAS } from "../../support/index.ts";
import { compare } from "../compare.ts";
import { bare, benchGateway, callgate, civic, type Contender, type Workload } from "../contenders.ts";
import { report } from "../report.ts";
import type { BenchUpstream } from "../upstream.ts";

export async function small(upstream: BenchUpstream) {
  const gateway = await benchGateway();
  const contenders: Contender[] = [await civic(upstream)];
  for (const era of ERAS) {
    contenders.push(
      { ...(await bare(upstream, { era })), name: `bare, ${era}` },
      await callgate(upstream, { era }, { gateway, name: `callgate, ${era}, key` }),
      await callgate(upstream, { era }, { gateway, name: `callgate, ${era}, JWT`, jwt: true }),
    );
  }
  const rates = (await compare(upstream, contenders)).map(({ rate }) => rate);
  for (const [index, { name, gateway }] of contenders.entries()) {
    if (!gateway) continue;
    const itsBare = contenders.findLastIndex((each, before) => before < index && !each.gateway);
    report(`${name} / civic`, rates[index] / rates[0], "x", { atLeast: 2 });
    report(`${name} / bare`, rates[index] / rates[itsBare], "x", { atLeast: 0.6 });
  }
}

export async function latency(upstream: BenchUpstream) {
  const workload = { connections: 1 };
  const contenders = [
    await bare(upstream, workload),
    await callgate(upstream, workload),
    await civic(upstream, workload),
  ];
  const [floor, ours, rival] = await compare(upstream, contenders);
  report("civic adds, at the median", rival.p50 - floor.p50, "ms");
  report("callgate adds, at the median", ours.p50 - floor.p50, "ms", { under: 0.7 });
}

const againstBare = (label: string, workload: Workload) => async (upstream: BenchUpstream) => {
  const [floor, ours] = await compare(upstream, [await bare(upstream, workload), await callgate(upstream, workload)]);
  report(`${label}: callgate / bare`, ours.rate / floor.rate, "x", { atLeast: 0.6 });
  // With large bodies the harness can hold bare back, which flatters the ratio above but not this one.
  report(`${label}: calls per CPU second, callgate / bare`, floor.cpu / ours.cpu, "x");
};

export const sse = againstBare("SSE answers", { sse: true });
export const upload = againstBare("1 MB arguments", { tool: "upload", connections: 8 });
export const download = againstBare("5 MB results", { tool: "download", connections: 4 });
