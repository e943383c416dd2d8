// The measures of time. Each takes its own baseline in the same seconds, turn and turn about.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Containerd, writeFlannelConfig } from "../testbed/containerd.js";
import { PLUGIN_FOLDER } from "../testbed/disk.js";
import { idOf, TestNetwork } from "../testbed/network.js";
import { STAND_IN_SOCKET, startStandInRuntime } from "../testbed/stand-in-runtime.js";
import { EMPTY_SCRIPT, fillTo, makeNamespaces, onNode, podNamed, podNames } from "./pods.js";
import { IDLE_IPAM, NODE_COPY } from "./programs.js";
import { interleave, median, timeRounds, timeSteps } from "./timing.js";

const ROUNDS = Number(process.env.ROUNDS ?? 40);
const BARE_NODE = [NODE_COPY, [EMPTY_SCRIPT]];
const HOST_LOCAL = { type: "host-local" };
const TIMED = podNamed("timed");

/** The DEL is there only to make room for the next round. */
const addAndDel = (name, network, pod = TIMED) => [
  [name, network.invocation("ADD", pod)],
  ["del", network.invocation("DEL", pod)],
];

function withoutDel(times) {
  delete times.del;
  return times;
}

export function singleCalls(sizes) {
  return onNode(async (node) => {
    const [ours, theirs] = ["ours", "theirs"].map((name) => new TestNetwork(node, { name, subnet: "10.0.0.0/16" }));
    await makeNamespaces(node, ["timed"]);
    const results = {};
    for (const [index, size] of sizes.entries()) {
      await makeNamespaces(node, podNames("pod", sizes[index - 1] ?? 0, size));
      await fillTo(ours, size);
      await node.sh('mkdir -p "$2"; [ ! -d "$1" ] || cp -r "$1/." "$2"; sync -f "$2"', ours.folder, theirs.folder);
      results[size] = await timeRounds(node, ROUNDS, () => [
        ["true", ["/bin/true"]],
        ["bare", BARE_NODE],
        ["idle", [IDLE_IPAM]],
        ["version", ours.invocation("VERSION")],
        ["add", ours.invocation("ADD", TIMED)],
        ["hostLocalAdd", theirs.invocation("ADD", TIMED, HOST_LOCAL)],
        ["del", ours.invocation("DEL", TIMED)],
        ["hostLocalDel", theirs.invocation("DEL", TIMED, HOST_LOCAL)],
      ]);
      assert.equal(Object.keys(ours.leases()).length, size);
    }
    return results;
  });
}

export function rangeSizes() {
  return onNode(async (node) => {
    await makeNamespaces(node, ["timed"]);
    const subnets = { slash24: "10.1.0.0/24", slash8: "11.0.0.0/8", slash48: "fd00::/48" };
    const steps = Object.entries(subnets).flatMap(([name, subnet]) =>
      addAndDel(name, new TestNetwork(node, { name, subnet })),
    );
    return withoutDel(await timeRounds(node, 2 * ROUNDS, () => steps));
  });
}

export function routeCounts(count) {
  const prepare = async (node, routes) => {
    const lineOf = (_, index) => `route add 20.${index >> 16}.${(index >> 8) & 255}.${index & 255}/32 dev lo\n`;
    node.write("/run/routes", Array.from({ length: routes }, lineOf).join(""));
    await node.sh("ip -batch /run/routes");
    await makeNamespaces(node, ["timed"]);
    const steps = addAndDel("add", new TestNetwork(node, { subnet: "10.1.0.0/24" }));
    return async () => (await timeSteps(node, steps)).add[0];
  };
  const compare = async (one, other) =>
    interleave(ROUNDS, { none: await prepare(one, 0), many: await prepare(other, count) });
  return onNode((one) => onNode((other) => compare(one, other)));
}

/** The event log of a /24 on which so many pods have come and gone that every address is remembered. */
function pastEvents(pods, live) {
  const eventsOf = (_, index) =>
    ["allocate", "release"].map((event) => {
      const address = `10.0.0.${2 + live + (index % (253 - live))}`;
      const owner = { containerId: idOf(`past${index}`), ifname: "eth0", pod: `default/past${index}-7c5ddbdf54-x2x4q` };
      return `${JSON.stringify({ time: Date.now(), event, address, ...owner })}\n`;
    });
  return Array.from({ length: pods }, eventsOf).flat().join("");
}

export function allocationKeys(live) {
  return onNode(async (node) => {
    await makeNamespaces(node, ["timed", ...podNames("pod", 0, live)]);
    const plain = new TestNetwork(node, { name: "plain", subnet: "10.0.0.0/24" });
    const keyed = new TestNetwork(node, { name: "keyed", subnet: "10.0.0.0/24", sticky: true, reuse: "longest-idle" });
    for (const network of [plain, keyed]) {
      await fillTo(network, live);
      node.write(`${network.home}/events`, pastEvents(2500, live), { flag: "a" });
    }
    const times = await timeRounds(node, 2 * ROUNDS, (round) => {
      const newPod = { ...podNamed(`new${round}`), netns: TIMED.netns };
      return [
        ...addAndDel("plain", plain, newPod),
        ...addAndDel("newPod", keyed, newPod),
        ...addAndDel("returningPod", keyed),
      ];
    });
    return withoutDel(times);
  });
}

export function burst(count) {
  return onNode(async (node) => {
    const network = new TestNetwork(node, { subnet: "10.1.0.0/24" });
    const names = podNames("pod", 0, count);
    await makeNamespaces(node, names);
    const all = (command, options) => names.map((name) => network.invocation(command, podNamed(name), options));
    const theirs = { ...HOST_LOCAL, extra: { name: "theirs" } };
    const times = await timeRounds(node, Math.ceil(ROUNDS / 15), () => [
      ["bare", ...names.map(() => BARE_NODE)],
      ["add", ...all("ADD")],
      ["del", ...all("DEL")],
      ["hostLocalAdd", ...all("ADD", theirs)],
      ["del", ...all("DEL", theirs)],
    ]);
    return withoutDel(times);
  });
}

/** After a reboot. The run stops if any ADD fails. */
export function slowBurst(count, cpuShare, deadLeases) {
  const measure = async (node) => {
    const network = new TestNetwork(node, { subnet: "10.0.0.0/24", via: "bridge" });
    await makeNamespaces(node, podNames("pod", 0, deadLeases));
    await fillTo(network, deadLeases);
    await node.reboot();
    const names = podNames("new", 0, count);
    await makeNamespaces(node, names);
    const [program, ...args] = [...node.slowCpu.wrap, NODE_COPY, EMPTY_SCRIPT];
    const { bare, add } = await timeSteps(node, [
      ["bare", ...names.map(() => [program, args])],
      ["add", ...names.map((name) => network.invocation("ADD", podNamed(name), { direct: true }))],
    ]);
    await node.awaitSweepers();
    assert.equal(Object.keys(network.leases()).length, count);
    return { bare: bare[0], add: add[0] };
  };
  return onNode(measure, { cpuShare });
}

async function clearGhosts(node) {
  const network = new TestNetwork(node, { subnet: "10.1.0.0/24", via: "bridge", runtimeEndpoint: STAND_IN_SOCKET });
  const names = podNames("pod", 0, 253);
  await startStandInRuntime(node);
  await makeNamespaces(node, [...names, "timed"]);
  for (const name of names) await network.add(podNamed(name, { cri: true }), { cached: true });
  // The new links' IPv6 chatter has to die down.
  await sleep(8000);
  const { bare, add } = await timeSteps(node, [
    ...Array(15).fill(["bare", BARE_NODE]),
    ["add", network.invocation("ADD", TIMED, { direct: true, ipam: { gracePeriod: 0 } })],
  ]);
  await node.awaitSweepers();
  assert.equal(Object.keys(network.leases()).length, 1);
  assert.equal(await node.sh("ip -o link show type veth"), "");
  return { bare: median(bare), add: add[0] };
}

export async function ghosts() {
  const runs = [];
  for (let run = 0; run < Math.ceil(ROUNDS / 15); run++) runs.push(await onNode(clearGhosts));
  return { bare: median(runs.map(({ bare }) => bare)), add: median(runs.map(({ add }) => add)) };
}

export function podStart() {
  const start = async (node, ipam) => {
    writeFlannelConfig(node, { ipam });
    const containerd = await new Containerd(node).start();
    return async () => {
      const began = performance.now();
      const pod = await containerd.runPod("timed");
      const ms = performance.now() - began;
      return containerd.removePod(pod).then(() => ms);
    };
  };
  const compare = async (first, second, third) => {
    await second.sh('ln -s "$1" "$2/idle"', IDLE_IPAM, PLUGIN_FOLDER);
    return interleave(5 * ROUNDS, {
      hostLocal: await start(first),
      idle: await start(second, { type: "idle" }),
      ours: await start(third, { type: "host-local-gc" }),
    });
  };
  const withNode = (measure) => onNode(measure, { containers: true });
  return withNode((first) => withNode((second) => withNode((third) => compare(first, second, third))));
}
