// Each measure takes its own baseline in the same minutes, turn and turn about.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Containerd, writeFlannelConfig } from "../testbed/containerd.js";
import { TestNetwork } from "../testbed/network.js";
import { TestNode, until } from "../testbed/node.js";
import { STAND_IN_SOCKET, startStandInRuntime } from "../testbed/stand-in-runtime.js";
import { makeNamespaces, podNamed, podNames } from "./pods.js";

const ROUNDS = Number(process.env.ROUNDS ?? 60);
const HOST_LOCAL = { type: "host-local" };

const median = (values) => values.toSorted((one, other) => one - other)[values.length >> 1];

async function onNode(measure, options) {
  const node = await new TestNode(options).boot();
  node.write("/var/tmp/empty.js", "");
  return measure(node).finally(() => node.destroy());
}

async function timeOf(call) {
  const { status, stdout, stderr, ms } = await call;
  assert.equal(status, 0, stdout + stderr);
  return ms;
}

async function wallTime(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

const bareNode = (node) => timeOf(node.run(process.execPath, ["/var/tmp/empty.js"]));

/** Runs the tasks in turn, round after round, and gives each one's median. The first round only warms up. */
async function interleave(rounds, tasks) {
  const samples = Object.fromEntries(Object.keys(tasks).map((name) => [name, []]));
  for (let round = 0; round <= rounds; round++) {
    for (const [name, task] of Object.entries(tasks)) samples[name].push(await task());
  }
  return Object.fromEntries(Object.entries(samples).map(([name, values]) => [name, median(values.slice(1))]));
}

async function growTo(network, from, to) {
  await makeNamespaces(network.node, podNames("pod", from, to));
  const args = [`${import.meta.dirname}/fill.js`, JSON.stringify(network.config()), String(from), String(to)];
  await timeOf(network.node.run(process.execPath, args, { timeout: 1_800_000 }));
  assert.equal(Object.keys(network.leases()).length, to);
}

export function singleCalls(sizes) {
  return onNode(async (node) => {
    const [ours, theirs] = ["ours", "theirs"].map((name) => new TestNetwork(node, { name, subnet: "10.0.0.0/16" }));
    await makeNamespaces(node, ["timed"]);
    const pod = podNamed("timed");
    const results = {};
    for (const [index, size] of sizes.entries()) {
      await growTo(ours, sizes[index - 1] ?? 0, size);
      await node.sh('mkdir -p "$2"; [ ! -d "$1" ] || cp -r "$1/." "$2"; sync', ours.folder, theirs.folder);
      results[size] = await interleave(ROUNDS, {
        bare: () => bareNode(node),
        version: () => timeOf(ours.call("VERSION")),
        add: () => timeOf(ours.call("ADD", pod)),
        hostLocalAdd: () => timeOf(theirs.call("ADD", pod, HOST_LOCAL)),
        del: () => timeOf(ours.call("DEL", pod)),
        hostLocalDel: () => timeOf(theirs.call("DEL", pod, HOST_LOCAL)),
      });
    }
    return results;
  });
}

export function rangeSizes() {
  return onNode(async (node) => {
    await makeNamespaces(node, ["timed"]);
    const addTo = (name, subnet) => async () => {
      const network = new TestNetwork(node, { name, subnet });
      const ms = await timeOf(network.call("ADD", podNamed("timed")));
      return network.del(podNamed("timed")).then(() => ms);
    };
    return interleave(2 * ROUNDS, {
      slash24: addTo("a", "10.1.0.0/24"),
      slash8: addTo("b", "11.0.0.0/8"),
      slash48: addTo("c", "fd00::/48"),
    });
  });
}

export function burst(count) {
  return onNode(async (node) => {
    const network = new TestNetwork(node, { subnet: "10.1.0.0/24" });
    const names = podNames("pod", 0, count);
    await makeNamespaces(node, names);
    const all = (task) => wallTime(() => Promise.all(names.map((name) => task(podNamed(name)))));
    const addAll = (options) => async () => {
      const ms = await all((pod) => network.add(pod, options));
      return all((pod) => network.del(pod, options)).then(() => ms);
    };
    return interleave(5, {
      bare: () => all(() => bareNode(node)),
      add: addAll(),
      hostLocalAdd: addAll({ ...HOST_LOCAL, extra: { name: "theirs" } }),
    });
  });
}

async function clearGhosts(node) {
  const network = new TestNetwork(node, { subnet: "10.1.0.0/24", via: "bridge", runtimeEndpoint: STAND_IN_SOCKET });
  const names = podNames("pod", 0, 253);
  await startStandInRuntime(node);
  await makeNamespaces(node, [...names, "timed"]);
  for (const name of names) await network.add(podNamed(name, { cri: true }), { cached: true });
  // The new links' IPv6 chatter has to die down.
  await sleep(8000);
  const { bare } = await interleave(15, { bare: () => bareNode(node) });
  const add = await timeOf(network.call("ADD", podNamed("timed"), { direct: true, ipam: { gracePeriod: 0 } }));
  assert.equal(Object.keys(network.leases()).length, 1);
  assert.equal(await node.sh("ip -o link show type veth"), "");
  return { bare, add };
}

export async function ghosts() {
  const runs = [];
  for (let run = 0; run < 3; run++) runs.push(await onNode(clearGhosts));
  return { bare: median(runs.map(({ bare }) => bare)), add: median(runs.map(({ add }) => add)) };
}

/** The process's stdout is a full pipe, so it waits there with all its work done. */
async function anonymousMiB(node, program, args, options) {
  const script = 'rm -f /run/pipe; mkfifo /run/pipe; exec 9<>/run/pipe; head -c 65536 /dev/zero >&9; exec "$@" >&9';
  const running = await node.start("sh", ["-c", script, "sh", program, ...args], options);
  await until("it to block", () => node.read(`/proc/${running.pid}/wchan`).includes("pipe_write"));
  const kiB = Number(/^Anonymous: +(\d+)/m.exec(node.read(`/proc/${running.pid}/smaps_rollup`))[1]);
  return running.kill().then(() => kiB / 1024);
}

export function memory(size) {
  return onNode(async (node) => {
    const network = new TestNetwork(node, { subnet: "10.0.0.0/16" });
    await growTo(network, 0, size);
    await makeNamespaces(node, ["timed"]);
    const pod = podNamed("timed");
    node.write("/var/tmp/write.js", 'require("fs").writeSync(1, "x")');
    return interleave(9, {
      bare: () => anonymousMiB(node, process.execPath, ["/var/tmp/write.js"]),
      add: () => anonymousMiB(node, ...network.invocation("ADD", pod)).finally(() => network.del(pod)),
    });
  });
}

export function podStart() {
  const start = async (node, ipam) => {
    writeFlannelConfig(node, { ipam });
    const containerd = await new Containerd(node).start();
    return async () => {
      let pod;
      const ms = await wallTime(async () => (pod = await containerd.runPod("timed")));
      return containerd.removePod(pod).then(() => ms);
    };
  };
  const options = { containers: true };
  const compare = async (one, other) =>
    interleave(ROUNDS / 2, { hostLocal: await start(one), ours: await start(other, { type: "host-local-gc" }) });
  return onNode((one) => onNode((other) => compare(one, other), options), options);
}
