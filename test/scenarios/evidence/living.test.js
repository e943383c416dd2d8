// "I could not match it" is not "it is gone": each of these sandboxes lives, and keeps all that it has.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { assertFrees, assertKeeps } from "../../testbed/assertions.js";
import { needs } from "../../testbed/needs.js";
import {
  addressOwners,
  deleteNetns,
  HIDING,
  idOf,
  makeSandbox,
  rangeOf,
  startProcessIn,
} from "../../testbed/network.js";
import { until } from "../../testbed/node.js";
import { startStandInRuntime } from "../../testbed/stand-in-runtime.js";
import {
  bootNetwork,
  DUAL_STACK,
  FAILS,
  HOST_LOCAL,
  leased,
  linger,
  putOutOfSight,
  giveOwnStack,
  runIn,
  skipDad,
  startPod,
  toolsFirstOnPath,
} from "../stage/node.js";

const options = needs("plugins");

const CRIO = { program: "/opt/crio/crio", socket: "/run/crio/crio.sock", ids: [idOf("idle")] };

for (const [whose, how] of Object.entries({ our: {}, "host-local's": HOST_LOCAL })) {
  test(`${whose} CRI-O pod outlives CRI-O's restart, whoever else answers`, needs("root", "plugins"), async (t) => {
    const network = await bootNetwork(t, { ...rangeOf(1), via: "ptp", gracePeriod: 0 });
    const { node } = network;
    const crio = await startStandInRuntime(node, CRIO);
    // Between two of its containers, a CRI-O pod has no process.
    const idle = await network.addSandbox("idle", { ...how, cri: true, cached: true, caller: crio });
    await assertKeeps(network);
    await crio.kill();
    fs.rmSync(node.path("/run/crio"), { recursive: true });

    await startStandInRuntime(node, { program: "/opt/docker/containerd", socket: "/run/containerd/containerd.sock" });
    // A pod that has the node's /run mounted, and even takes CRI-O's socket.
    const inPod = await startStandInRuntime(node, { ...CRIO, ids: [], wrap: ["unshare", "--net"] });
    assert.match((await assertKeeps(network)).details, /the runtime that asked for it is down/);
    assert.match((await node.command("sweep")).stdout, /freed 0 leases/);
    assert.deepEqual(await addressOwners(node), { [idle.address]: ["idle"] });

    await inPod.kill();
    await startStandInRuntime(node, CRIO);
    assert.deepEqual(await network.states(), { [idle.address]: "alive" });
  });
}

test("a netns named through another mount of /proc lives as long as its process", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "macvlan" });
  const { node } = network;
  await node.sh("mkdir -p /opt/rootfs/proc; mount -t proc proc /opt/rootfs/proc");
  const container = await linger(node, ["unshare", "--net"], ":");
  const { pid } = container;
  const address = await network.add({ id: idOf("vm"), netns: `/opt/rootfs/proc/${pid}/task/${pid}/ns/net` });
  assert.match((await assertKeeps(network)).msg, /\(1 alive\)/);
  await node.sh("umount /opt/rootfs/proc");
  assert.match((await assertKeeps(network)).msg, /\(1 alive\)/);
  await container.kill();
  await assertFrees(network, address);
});

test("an adopted pod whose link went down keeps both its families", options, async (t) => {
  const network = await bootNetwork(t, { ...DUAL_STACK(1), via: "macvlan" });
  const { node } = network;
  const pod = await makeSandbox(node, "pod");
  await skipDad(node, pod);
  await network.add(pod, { ...HOST_LOCAL, cached: true });
  // The kernel drops the IPv6 address of a link that is down.
  await node.sh("ip -n pod link set eth0 down");
  assert.deepEqual(await network.states(), { "10.1.0.2": "alive", "fd00::2": "alive" });
  await node.sh("ip -n pod addr flush dev eth0");
  await assertKeeps(network, { direct: true });
  assert.deepEqual(await network.states(), { "10.1.0.2": "alive", "fd00::2": "alive" });
});

test("an adopted VM that took the address and the MAC for its guest is known by its process", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "macvlan" });
  const vm = await network.addSandbox("vm", { ...HOST_LOCAL, cached: true });
  await runIn(network.node, vm, "ip addr flush dev eth0; ip link set eth0 down name old0 address 02:00:00:00:00:09");
  await startProcessIn(network.node, vm);
  assert.match((await assertKeeps(network)).msg, /\(1 alive\)/);
});

test("a sandbox that still carries one family keeps the other", options, async (t) => {
  const network = await bootNetwork(t, DUAL_STACK(1));
  const { node } = network;
  const pod = await network.addSandbox("pod", HOST_LOCAL);
  await node.sh("ip link add far0 type veth peer name eth0 netns pod");
  await runIn(node, pod, "ip addr add fd00::2/64 dev eth0 nodad");
  assert.match((await assertKeeps(network)).details, /its sandbox's other address fd00::2 is unknown/);
});

test("what a failed nsenter was to show keeps each kind of lease", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(3), via: "macvlan", probe: "never" });
  const { node } = network;
  await network.addSandbox("cached", { ...HOST_LOCAL, cached: true });
  await network.addSandbox("uncached", HOST_LOCAL);
  const moved = await network.addSandbox("moved", { ipam: { reclaim: "off" } });
  await node.sh('touch /run/moved; mount --bind "$1" /run/moved', moved.netns);
  await deleteNetns(node, moved);
  await node.sh("rm -r $1", network.home);

  const env = toolsFirstOnPath(node, "/run/broken", { nsenter: FAILS });
  const { msg, details } = await assertKeeps(network, { env });
  assert.match(msg, /\(3 unknown\)/);
  assert.match(details, /nsenter failed: out of order/);
});

test("an ADD from a container with its own network frees nothing while it has a free address", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(9), via: "macvlan" });
  const { node } = network;
  await network.addSandbox("theirs", { ...HOST_LOCAL, cached: true });
  await network.addSandbox("ours");
  const wrap = ["unshare", "--net", ...HIDING.PID, "sh", "-ec", 'ip netns add inner; exec "$@"', "sh"];
  for (const name of ["a", "b"]) {
    await network.add({ id: idOf(name), netns: "/run/netns/inner" }, { wrap, direct: true });
  }
  await node.command("sweep");
  const states = await network.states();
  assert.deepEqual([states["10.1.0.2"], states["10.1.0.3"]], ["alive", "alive"]);
});

test("a caller to whom every netns is a plain file frees none for its missing path", needs(), async (t) => {
  const network = await bootNetwork(t, rangeOf(1));
  const { node } = network;
  await network.addSandbox("living", { cri: true });
  // A container that has /run/netns without mount propagation, in a PID namespace of its own.
  const sandbox = await makeSandbox(node, "next", { cri: true });
  const wrap = [...HIDING.PID, "sh", "-ec", 'touch /run/netns/next /run/netns/living; exec "$@"', "sh"];
  assert.match((await assertKeeps(network, { sandbox, wrap })).msg, /\(1 unknown\)/);
});

test("a runtime whose mounts never reach the plugin loses no lease to its next ADD", needs(), async (t) => {
  const network = await bootNetwork(t, rangeOf(1));
  const unseen = async (name) => ({
    ...(await makeSandbox(network.node, name, { cri: true })),
    netns: `/run/elsewhere/${name}`,
  });
  await network.add(await unseen("first"));
  assert.match(
    (await assertKeeps(network, { sandbox: await unseen("second") })).details,
    /own netns .* cannot be seen/,
  );
});

test("a macvlan that still answers in one family keeps both addresses, until it is silent", options, async (t) => {
  const network = await bootNetwork(t, { ...DUAL_STACK(1), via: "macvlan" });
  const { node } = network;
  const pod = await makeSandbox(node, "pod");
  await skipDad(node, pod);
  await network.add(pod, { cached: true });
  await runIn(node, pod, "ip -4 addr flush dev eth0");
  const holder = await putOutOfSight(node, pod);
  assert.match((await assertKeeps(network)).details, /fd00::2 .*its address still answers on the link/);

  await holder.kill();
  await until("the kernel to end the netns", async () => (await network.states())["fd00::2"] === "dead");
  assert.deepEqual((await startPod(network, "heir", { direct: true })).addresses, leased(network));
});

test("a macvlan that filters by reverse path, and has no route but to its subnet, is heard too", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "macvlan" });
  const { node } = network;
  const pod = await network.addSandbox("pod", { cached: true });
  // Most distributions switch the filter on, and a new netns inherits that.
  await runIn(node, pod, "echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter");
  await putOutOfSight(node, pod);
  assert.match((await assertKeeps(network)).details, /its address still answers on the link/);
});

test("an adopted pod with its own stack and no cache entry is known by its answer", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "bridge" });
  await giveOwnStack(network.node, await network.addSandbox("guest", HOST_LOCAL));
  assert.match((await assertKeeps(network)).details, /its address still answers on the link/);
});
