import { once } from "node:events";
import { availableParallelism } from "node:os";
import { isMainThread, parentPort, Worker } from "node:worker_threads";
import { Command, InvalidArgumentError } from "commander";
import { PLANTS } from "./plants.ts";
import { addCounts, type Findings, hunt, replay, search } from "./search.ts";

/** Histories that a thread takes at a time. */
const SHARE = 50;
/** Fewer do not repay the start of a thread. */
const HISTORIES_PER_THREAD = 500;
const BREACHES_SHOWN = 20;

function wholeNumber(text: string) {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("Give a whole number.");
  return Number(text);
}

async function searchAll(seed: number, histories: number) {
  const total: Findings = { counts: {}, breaches: [] };
  const startedAt = performance.now();
  let taken = 0;
  let isInterrupted = false;
  process.once("SIGINT", () => (isInterrupted = true));

  async function lane(worker?: Worker) {
    while (taken < histories && !isInterrupted) {
      const share = [seed + taken, Math.min(SHARE, histories - taken)] as const;
      taken += share[1];
      worker?.postMessage(share);
      const found: Findings = worker ? (await once(worker, "message"))[0] : await search(...share);
      addCounts(total.counts, found.counts);
      total.breaches.push(...found.breaches);
      if (process.stderr.isTTY) process.stderr.write(`${total.counts.histories} histories\r`);
    }
    await worker?.terminate();
  }
  const threads = Math.min(availableParallelism(), Math.ceil(histories / HISTORIES_PER_THREAD));
  await Promise.all(
    Array.from({ length: threads }, (_, index) => lane(index ? new Worker(import.meta.filename) : undefined)),
  );

  for (const what of Object.keys(total.counts).sort())
    console.log(`${String(total.counts[what]).padStart(9)}  ${what}`);
  const { user, system } = process.cpuUsage();
  const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
  console.log(
    `\n${taken} histories from seed ${seed} in ${seconds} s (${((user + system) / 1e6).toFixed(1)} s of CPU).`,
  );
  for (const { seed, promise, what } of total.breaches.slice(0, BREACHES_SHOWN))
    console.log(`seed ${seed}: ${promise}: ${what}`);
  const broken = new Set(total.breaches.map(({ seed }) => seed)).size;
  console.log(broken ? `${broken} of them broke a promise. See one with --trace --seed S.` : "Every promise held.");
  return broken === 0;
}

async function huntAll(seed: number) {
  let areAllCaught = true;
  for (const plant of PLANTS) {
    const found = await hunt(plant, seed);
    console.log(
      `${plant.promise} ${plant.name}\n   ${found ? `caught at seed ${found.seed}: ${found.what}` : "MISSED"}`,
    );
    areAllCaught &&= found !== undefined;
  }
  return areAllCaught;
}

async function trace(seed: number) {
  const { trace, breaches } = await replay(seed);
  console.log([...trace, ...breaches.map(({ promise, what }) => `${promise}: ${what}`)].join("\n"));
  return breaches.length === 0;
}

if (isMainThread) {
  const options = new Command("sim")
    .option("--histories <count>", "how many histories to run", wholeNumber, 2000)
    .option("--seed <seed>", "the first history's seed; the others count up from it", wholeNumber, 1)
    .option("--trace", "print all that happens in the history of one seed")
    .option("--plants", "show that each planted bug is caught")
    .parse()
    .opts();
  const task = options.trace ? trace : options.plants ? huntAll : searchAll;
  process.exitCode = (await task(options.seed, options.histories)) ? 0 : 1;
} else {
  parentPort!.on("message", async ([seed, histories]) => parentPort!.postMessage(await search(seed, histories)));
}
