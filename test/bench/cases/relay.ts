import { ERAS } from "../../support/index.ts";
import { compare } from "../compare.ts";
import { bare, benchGateway, callgate, civic, type Contender, reader, type Workload } from "../contenders.ts";
import { report } from "../report.ts";
import type { BenchUpstream } from "../upstream.ts";

export async function small(upstream: BenchUpstream) {
  const gateway = await benchGateway();
  const contenders: Contender[] = [await reader(upstream)];
  for (const era of ERAS) {
    contenders.push(
      { ...(await bare(upstream, { era })), name: `bare, ${era}` },
      await callgate(upstream, { era }, { gateway, name: `callgate, ${era}, key` }),
      await callgate(upstream, { era }, { gateway, name: `callgate, ${era}, JWT`, jwt: true }),
    );
  }
  const rates = (await compare(upstream, contenders)).map(({ rate }) => rate);
  report("reader / bare", rates[0] / rates[1], "x");
  for (const [index, { name, gateway }] of contenders.entries()) {
    if (!gateway) continue;
    const itsBare = contenders.findLastIndex((each, before) => before < index && !each.gateway);
    report(`${name} / bare`, rates[index] / rates[itsBare], "x", { atLeast: 0.6 });
  }
}

/** Apart from `small`, where civic would wait so long for each turn that it ran at half its speed. */
export async function rival(upstream: BenchUpstream) {
  const gateway = await benchGateway();
  const contenders = [
    await civic(upstream),
    await callgate(upstream, {}, { gateway, name: "callgate, legacy, key" }),
    await callgate(upstream, { era: "modern" }, { gateway, name: "callgate, modern, JWT", jwt: true }),
  ];
  const [theirs, ...ours] = await compare(upstream, contenders);
  for (const [index, { rate }] of ours.entries())
    report(`${contenders[index + 1].name} / civic`, rate / theirs.rate, "x", { atLeast: 2 });
}

export async function latency(upstream: BenchUpstream) {
  const workload = { connections: 1 };
  const contenders = [
    await bare(upstream, workload),
    await callgate(upstream, workload),
    await civic(upstream, workload),
  ];
  const [floor, ours, theirs] = await compare(upstream, contenders);
  report("civic adds, at the median", theirs.p50 - floor.p50, "ms");
  report("callgate adds, at the median", ours.p50 - floor.p50, "ms", { under: 0.7 });
}

const againstBare = (label: string, workload: Workload) => async (upstream: BenchUpstream) => {
  const contenders: Contender[] = [];
  for (const start of [bare, reader, callgate]) contenders.push(await start(upstream, workload));
  const [floor, least, ours] = await compare(upstream, contenders);
  report(`${label}: reader / bare`, least.rate / floor.rate, "x");
  report(`${label}: callgate / bare`, ours.rate / floor.rate, "x", { atLeast: 0.6 });
};

export const sse = againstBare("SSE answers", { sse: true });
export const upload = againstBare("1 MB arguments", { tool: "upload", connections: 8 });
export const download = againstBare("5 MB results", { tool: "download", connections: 4 });
