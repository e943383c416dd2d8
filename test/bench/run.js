// `npm run bench [MEASURE...]`: every figure is a median, and every target a ratio within this one run.
import os from "node:os";
import { CONTAINERD, needs } from "../testbed/needs.js";
import { fetchParts } from "../testbed/parts.js";
import * as measures from "./measures.js";
import { memoryOfAdd, memoryOfCommands } from "./memory.js";
import { preparePrograms } from "./programs.js";

const NEEDS = [...CONTAINERD, "time", "slow-cpu"];
const SIZES = process.env.SIZES?.split(",").map(Number) ?? [0, 110, 250, 1100, 5000];
const targets = [];
const target = (what, value, limit, unit = "x") =>
  value &&
  targets.push({
    target: what,
    measured: `${value.toFixed(2)}${unit}`,
    "at most": `${limit}${unit}`,
    met: value <= limit,
  });

const rounded = (row) =>
  Object.fromEntries(Object.entries(row).map(([name, value]) => [name, Number(value.toFixed(1))]));

function show(title, rows) {
  console.log(`\n${title}`);
  console.table(Object.fromEntries(Object.entries(rows).map(([name, row]) => [name, rounded(row)])));
}

const MEASURES = {
  async calls() {
    const at = await measures.singleCalls(SIZES);
    show("One call, in ms, by live leases", at);
    target("ADD at 250 leases, over bare Node", at[250]?.add / at[250]?.bare, 1.2);
    target("ADD at 1,100 leases, over bare Node", at[1100]?.add / at[1100]?.bare, 1.35);
  },
  async routes() {
    const times = await measures.routeCounts(100_000);
    show("ADD with no routes, and with 100,000", { ms: times });
    target("ADD with 100,000 routes, over none", times.many / times.none, 1.1);
  },
  async keys() {
    const times = await measures.allocationKeys(110);
    show("A plain ADD, and ADDs with sticky and longest-idle", { ms: times });
    const slower = Math.max(times.newPod, times.returningPod);
    target("ADD with sticky and longest-idle, over a plain one", slower / times.plain, 1.1);
  },
  async burst() {
    const times = await measures.burst(110);
    show("110 calls at once", { ms: times });
    target("110 ADDs at once, over 110 bare Nodes", times.add / times.bare, 1.5);
  },
  async slow() {
    const empty = await measures.slowBurst(110, 0.15, 0);
    const dead = await measures.slowBurst(110, 0.15, 253);
    show("110 ADDs at once with 15% of a core, in ms, on an empty /24 and on one of dead leases", { empty, dead });
    target("110 ADDs on dead leases with 15% of a core, over 110 bare Nodes", dead.add / dead.bare, 2);
  },
  async ghosts() {
    const times = await measures.ghosts();
    show("The first ADD on a /24 of ghosts", { ms: times });
    target("first ADD on a /24 of ghosts, over bare Node", times.add / times.bare, 25);
  },
  async ranges() {
    const times = await measures.rangeSizes();
    show("ADD by the size of the range", { ms: times });
    target("a /8, over a /24", times.slash8 / times.slash24, 1.05);
    target("a /48, over a /24", times.slash48 / times.slash24, 1.05);
  },
  async memory() {
    const sizes = await memoryOfAdd(250);
    show("Private memory at 250 leases", { MiB: sizes });
    target("private memory of one ADD at 250 leases", sizes.add, 18, " MiB");
  },
  async crowd() {
    const peaks = await memoryOfCommands(1000);
    show("Peak memory with 1,000 pods", { MB: peaks });
    target("peak memory of list with 1,000 pods", peaks.list, 150, " MB");
    target("peak memory of sweep with 1,000 pods", peaks.sweep, 150, " MB");
  },
  async pods() {
    const times = await measures.podStart();
    show("RunPodSandbox on containerd with flannel", { ms: times });
    console.log(`over host-local's: ${(times.ours / times.hostLocal).toFixed(2)}x`);
    target("RunPodSandbox, over the idle IPAM's", times.ours / times.idle, 1.15);
  },
};

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(MEASURES);
const stranger = chosen.find((name) => !Object.hasOwn(MEASURES, name));
fetchParts(NEEDS.filter((need) => need !== "root" && need !== "slow-cpu"));
const obstacle = stranger ? `knows ${Object.keys(MEASURES).join(", ")}, and not ${stranger}` : needs(...NEEDS).skip;
if (obstacle) {
  console.error(`The benchmark ${obstacle}.`);
  process.exit(2);
}

await preparePrograms();
console.log(
  `${os.availableParallelism()} cores of ${os.cpus()[0].model}, Linux ${os.release()}, Node ${process.version}`,
);
for (const name of chosen) {
  const began = performance.now();
  await MEASURES[name]();
  console.log(`${name} took ${Math.round((performance.now() - began) / 1000)} s`);
}
console.log();
console.table(targets);
process.exitCode = targets.every(({ met }) => met) ? 0 : 1;
