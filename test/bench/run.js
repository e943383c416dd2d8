// `npm run bench [MEASURE...]`: every figure is a median, and every target a ratio within this one run.
import os from "node:os";
import { CONTAINERD, needs } from "../testbed/needs.js";
import { fetchParts } from "../testbed/parts.js";
import * as measures from "./measures.js";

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
    target("ADD at 250 leases, over bare Node", at[250]?.add / at[250]?.bare, 1.5);
    target("ADD at 1,100 leases, over bare Node", at[1100]?.add / at[1100]?.bare, 1.8);
    target("ADD at 5,000 leases, over host-local", at[5000]?.add / at[5000]?.hostLocalAdd, 1);
    target("DEL at 5,000 leases, over host-local", at[5000]?.del / at[5000]?.hostLocalDel, 1);
  },
  async burst() {
    const times = await measures.burst(110);
    show("110 calls at once", { ms: times });
    target("110 ADDs at once, over 110 bare Nodes", times.add / times.bare, 1.5);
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
    const sizes = await measures.memory(250);
    show("Private memory at 250 leases", { MiB: sizes });
    target("private memory of one ADD at 250 leases", sizes.add, 18, " MiB");
  },
  async pods() {
    show("RunPodSandbox on containerd with flannel", { ms: await measures.podStart() });
  },
};

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(MEASURES);
const stranger = chosen.find((name) => !Object.hasOwn(MEASURES, name));
fetchParts(CONTAINERD.filter((need) => need !== "root"));
const obstacle = stranger
  ? `knows ${Object.keys(MEASURES).join(", ")}, and not ${stranger}`
  : needs(...CONTAINERD).skip;
if (obstacle) {
  console.error(`The benchmark ${obstacle}.`);
  process.exit(2);
}

console.log(
  `${os.availableParallelism()} cores of ${os.cpus()[0].model}, Linux ${os.release()}, Node ${process.version}`,
);
for (const name of chosen) await MEASURES[name]();
console.log();
console.table(targets);
process.exitCode = targets.every(({ met }) => met) ? 0 : 1;
