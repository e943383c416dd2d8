// The sweeper outlives its ADD, can be killed at any point, and loses no error.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFrees } from "../../testbed/assertions.js";
import { EXECUTABLE } from "../../testbed/disk.js";
import { needs } from "../../testbed/needs.js";
import { deleteNetns, makeSandbox, rangeOf } from "../../testbed/network.js";
import { until } from "../../testbed/node.js";
import { findProgram } from "../../testbed/parts.js";
import { STAND_IN_SOCKET, startStandInRuntime } from "../../testbed/stand-in-runtime.js";
import { addThroughChain, FIREWALL, hostPortTargets, withHostPort } from "../stage/chain.js";
import { gateAtDel, gateAtIp } from "../stage/gate.js";
import { bootNetwork, FAILS, HOST_LOCAL, leak, leased, linger, startPod, toolsFirstOnPath } from "../stage/node.js";

const options = needs("plugins", "tools");
const LEAVING = { leavesSweeper: true };

async function withSweeperAtDel(t, count) {
  const network = await bootNetwork(t, { ...rangeOf(count), via: "bridge" });
  const [withPort, plain] = [
    await addThroughChain(network, "with-port", withHostPort(5300)),
    await network.addSandbox("plain", { cached: true }),
  ];
  for (const pod of [withPort, plain]) await deleteNetns(network.node, pod);
  const gate = await gateAtDel(network.node, "portmap");
  const first = await startPod(network, "first", LEAVING);
  await gate.reached();
  return { network, node: network.node, gate, withPort, plain, first };
}

test(
  "the ADD answers and closes its pipes while its sweeper goes on, and then no process is left",
  options,
  async (t) => {
    const { network, node, gate, first } = await withSweeperAtDel(t, 5);
    const [sweeper] = node.sweepers();
    assert.doesNotMatch(node.read(`/proc/${sweeper}/environ`), /CNI_/);
    gate.open();
    await node.awaitSweepers();
    assert.deepEqual(leased(network), [first.address]);
    assert.deepEqual(await hostPortTargets(node), []);
    assert.equal(await node.sh("grep -ls HOST_LOCAL_GC_ /proc/[0-9]*/environ || true"), "");
    assert.ok(!node.exists(`${network.home}/sweep.lock`));
  },
);

test("a sweep that waits for a plugin keeps no pod from a plain leak", options, async (t) => {
  const { first, plain } = await withSweeperAtDel(t, 2);
  assert.equal(first.address, plain.address);
});

test("an ADD that waits for a sweeper takes over when that is killed", options, async (t) => {
  const { network, node, withPort } = await withSweeperAtDel(t, 2);
  const waiting = startPod(network, "second");
  await until(
    "the second ADD",
    async () => await node.sh("grep -ls K8S_POD_NAME=secon[d] /proc/[0-9]*/environ || true"),
  );
  await node.kill(node.sweepers()[0]);
  assert.equal((await waiting).address, withPort.address);
  assert.deepEqual(await hostPortTargets(node), []);
});

test("the next ADD finishes the work of a sweeper that was killed", options, async (t) => {
  const { network, node, first } = await withSweeperAtDel(t, 9);
  await node.kill(node.sweepers()[0]);
  await node.awaitSweepers();
  const second = await startPod(network, "second");
  assert.deepEqual(leased(network), [first.address, second.address]);
});

test("a sweeper that has been stuck for a minute is ended by a call that needs it", options, async (t) => {
  const { network, node, withPort } = await withSweeperAtDel(t, 2);
  const [sweeper] = node.sweepers();
  await node.kill(sweeper, "SIGSTOP");
  // Its heartbeat is the uptime, kept as the marker's mtime.
  await node.sh('touch -d "@$(($(cut -d. -f1 /proc/uptime) - 61))" "$1"/sweep.lock/*', network.home);
  await assertFrees(network, withPort.address);
  assert.deepEqual(node.sweepers(), []);
});

test("after rm -rf, an ADD beside a sweep that has not got far gets no running pod's address", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(9), via: "bridge" });
  const { node } = network;
  const pods = [await network.addSandbox("a", { cached: true }), await network.addSandbox("b", { cached: true })];
  await node.sh("rm -r /var/lib/cni/networks");
  const gate = gateAtIp(node, "-j*addr*");
  const adding = startPod(network, "next", { env: gate.env, ...LEAVING });
  await gate.reached();
  await until(
    "the ADD to give its address back",
    () => node.exists(`${network.home}/events`) && node.read(`${network.home}/events`).includes("already in use"),
  );
  gate.open();
  assert.equal((await adding).address, "10.1.0.4");
  await node.awaitSweepers();
  assert.deepEqual(leased(network), [...pods.map(({ address }) => address), "10.1.0.4"]);
});

test("a ghost that goes between the look and the fence frees its address for the same ADD", options, async (t) => {
  const network = await bootNetwork(t, {
    ...rangeOf(1),
    via: "bridge",
    runtimeEndpoint: STAND_IN_SOCKET,
    gracePeriod: 0,
  });
  const { node } = network;
  await startStandInRuntime(node);
  const ghost = await network.addSandbox("ghost", { cri: true, cached: true });
  const env = toolsFirstOnPath(node, "/run/racing", {
    flock: `ip netns delete ghost 2>/dev/null; exec ${findProgram("flock")} "$@"`,
  });
  await assertFrees(network, ghost.address, { env });
});

test("a sweep removes the link of a probe that was killed", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(3), via: "macvlan" });
  const { node } = network;
  await network.addSandbox("pod");
  await node.sh("ip link add link lan0 name hlgc-99999 type macvlan");
  assert.equal((await node.command("sweep")).status, 0);
  assert.doesNotMatch(await node.sh("ip link"), /hlgc-/);
});

test("sweep prints a teardown that failed, though the lease went", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(3), via: "bridge" });
  const { node } = network;
  await deleteNetns(node, await addThroughChain(network, "dead", { chain: [FIREWALL] }));
  await node.sh("rm /opt/cni/bin/firewall");
  toolsFirstOnPath(node, "/opt/cni/bin", { firewall: FAILS });
  const { status, stdout, stderr } = await node.command("sweep", "--json");
  const [{ freed, errors }] = JSON.parse(stdout).networks;
  assert.deepEqual([status, freed.length, errors.length], [1, 1, 1]);
  assert.match(stderr, /10\.1\.0\.2 .*cannot delete its firewall rules: firewall failed: out of order/);
});

test("GC fails when a lease that should have gone stays, and doctor tells of it", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(3), via: "bridge" });
  const { node } = network;
  await deleteNetns(node, await addThroughChain(network, "dead", withHostPort(5300)));
  await node.sh("rm /opt/cni/bin/portmap");
  toolsFirstOnPath(node, "/opt/cni/bin", { portmap: FAILS });
  const extra = { cniVersion: "1.1.0", "cni.dev/valid-attachments": [] };
  const { error } = await network.call("GC", undefined, { direct: true, extra });
  assert.deepEqual([error.code, error.msg], [5, "1 lease could not be freed"]);
  assert.match(error.details, /portmap failed: out of order/);
  assert.match((await node.command("doctor", "--json")).stdout, /the latest sweep.*portmap failed: out of order/);
});

test("a flock that prints a warning is still waited for", options, async (t) => {
  const network = await bootNetwork(t, rangeOf(1));
  const { node } = network;
  const dead = await leak(network, "dead");
  const holder = await linger(node, [], 'exec 9<"$1"; flock 9', { args: [`${network.folder}/lock`] });
  const flock = `echo a warning >&2; [ "$2" = -n ] || : >/run/waiting; exec ${findProgram("flock")} "$@"`;
  const freeing = assertFrees(network, dead.address, { env: toolsFirstOnPath(node, "/run/noisy", { flock }) });
  await until("the sweep to wait for the lock", () => node.exists("/run/waiting"));
  await holder.kill();
  await freeing;
});

for (const file of ["records", "events"]) {
  test(`a ${file} of 700 MB stops no pod`, options, async (t) => {
    const network = await bootNetwork(t, { ...rangeOf(5), sticky: true });
    const { node } = network;
    const first = await network.addSandbox("first");
    await node.sh('truncate -s 700M "$1"', `${network.home}/${file}`);
    const wrap = ["prlimit", "--data=400000000"];
    const second = await startPod(network, "second", { wrap });
    assert.deepEqual(leased(network), [first.address, second.address]);
    await network.del(second, { wrap });
  });
}

test("a sweep that is started after the executable was replaced fails no ADD", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(5), via: "bridge" });
  const { node } = network;
  await network.addSandbox("theirs", HOST_LOCAL);
  await node.sh('cp "$1" /opt/gone', EXECUTABLE);
  // The plugin reads its input after its file has gone.
  const wrap = [
    "sh",
    "-c",
    "{ while [ ! -e /run/started ]; do sleep 0.05; done; rm /opt/gone; cat; } | { exec 9</opt/gone; : >/run/started; exec /proc/self/fd/9; }",
  ];
  const pod = await startPod(network, "ours", { wrap, direct: true });
  assert.equal(pod.address, "10.1.0.3");
  assert.match(pod.log, /cannot tidy up pods: the sweep did not finish/);
});

test("the sweeper of a GC that was killed spares a pod that is newer than the GC's list", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(5), via: "bridge" });
  const { node } = network;
  const omitted = await network.addSandbox("omitted", { cached: true });
  const gate = gateAtIp(node, "-j*addr*");
  // The omitted netns goes just before its fence, so that the sweep looks again.
  toolsFirstOnPath(node, "/run/gated", {
    flock: `ip netns delete omitted 2>/dev/null; exec ${findProgram("flock")} "$@"`,
  });
  const extra = { cniVersion: "1.1.0", "cni.dev/valid-attachments": [] };
  const gc = await node.start(...network.invocation("GC", undefined, { direct: true, extra, env: gate.env }));
  await gate.reached();
  await gc.kill();
  const newer = await network.addSandbox("newer", { cached: true });
  gate.open();
  await node.awaitSweepers();
  assert.deepEqual(leased(network), [newer.address], `only ${omitted.address} goes`);
  assert.match(await node.sh("ip -n newer addr"), /eth0/);
});

test("a sticky pod whose earlier sandbox lives does not wait for another pod's teardown", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(5), via: "bridge", sticky: true });
  const { node } = network;
  const old = await network.addSandbox("db", { cached: true });
  await deleteNetns(node, await addThroughChain(network, "with-port", withHostPort(5300)));
  const gate = await gateAtDel(node, "portmap");
  assert.equal(await network.add({ ...(await makeSandbox(node, "again")), args: old.args }, LEAVING), "10.1.0.4");
  await gate.reached();
  assert.equal(network.warnings(), "");
  gate.open();
});
