// The ghost conditions and the fence, one at a time. test/containerd has the same on a real runtime.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFrees, assertKeeps } from "../testbed/assertions.js";
import { needs } from "../testbed/needs.js";
import { addressOwners, CACHE_FOLDER, MAIN_PLUGINS, makeSandbox, rangeOf, TestNetwork } from "../testbed/network.js";
import { bootNode, until } from "../testbed/node.js";
import { BAD_BEHAVIOURS, STAND_IN_SOCKET, startStandInRuntime } from "../testbed/stand-in-runtime.js";

const options = needs("plugins");
const veths = async (node) =>
  JSON.parse(await node.sh("ip -j link show type veth")).filter(({ ifname }) => ifname.startsWith("veth"));

async function nodeWithIdleSandbox(t, { sandbox, ...ipam } = {}) {
  const config = {
    ...rangeOf(1),
    via: "bridge",
    runtimeEndpoint: `unix://${STAND_IN_SOCKET}`,
    gracePeriod: 0,
    ...ipam,
  };
  const network = new TestNetwork(await bootNode(t), config);
  return {
    network,
    node: network.node,
    idle: await network.addSandbox("idle", { cri: true, cached: true, ...sandbox }),
  };
}

for (const via of MAIN_PLUGINS) {
  test(`${via}: a ghost is fenced before its address is given away`, options, async (t) => {
    const { node, network, idle } = await nodeWithIdleSandbox(t, { via });
    await startStandInRuntime(node);
    assert.deepEqual(await network.states(), { [idle.address]: "ghost" });
    const heir = await assertFrees(network, idle.address);
    assert.deepEqual(await addressOwners(node), { [idle.address]: [heir.name] });
    assert.equal(node.exists(idle.netns), false);
    assert.equal((await veths(node)).length, via === "macvlan" ? 0 : 1);
  });
}

for (const via of MAIN_PLUGINS) {
  test(`${via}: a ghost whose netns outlives the unmount loses its interface`, options, async (t) => {
    const { node, network, idle } = await nodeWithIdleSandbox(t, { via, sandbox: { cached: false } });
    await startStandInRuntime(node);
    await node.sh('touch /run/copy; mount --bind "$1" /run/copy', idle.netns);
    await assertFrees(network, idle.address);
    assert.doesNotMatch(await node.sh("nsenter --net=/run/copy ip addr"), /eth0/);
  });
}

test("a ghost with no veth loses the interface that carries its address", options, async (t) => {
  const { node, network, idle } = await nodeWithIdleSandbox(t, { via: undefined });
  await startStandInRuntime(node);
  await node.sh('ip -n idle link add eth0 type bridge; ip -n idle addr add "$1/24" dev eth0', idle.address);
  await node.sh('touch /run/copy; mount --bind "$1" /run/copy', idle.netns);
  await assertFrees(network, idle.address);
  assert.doesNotMatch(await node.sh("nsenter --net=/run/copy ip addr"), /10\.1\.0\.2/);
});

test("a ghost stays when its hostPort rules cannot be deleted", options, async (t) => {
  const { node, network, idle } = await nodeWithIdleSandbox(t);
  await startStandInRuntime(node);
  const file = `${CACHE_FOLDER}/pods-${idle.id}-eth0`;
  const config = Buffer.from(JSON.stringify({ cniVersion: "9.9.9", plugins: [{ type: "portmap" }] })).toString(
    "base64",
  );
  node.write(file, {
    ...JSON.parse(node.read(file)),
    config,
    capabilityArgs: { portMappings: [{ hostPort: 80, containerPort: 80 }] },
  });
  assert.match((await assertKeeps(network)).details, /cannot delete its hostPort rules: portmap failed/);
});

test("a netns that is no CRI sandbox's is never a ghost", options, async (t) => {
  const { node, network } = await nodeWithIdleSandbox(t, { sandbox: { cri: false } });
  await startStandInRuntime(node);
  assert.match((await assertKeeps(network)).msg, /\(1 alive\)/);
});

test("a repeated ADD never fences the netns that it names", options, async (t) => {
  const { node, network, idle } = await nodeWithIdleSandbox(t);
  await startStandInRuntime(node);
  assert.equal((await network.call("ADD", idle, { direct: true })).error.code, 101);
  assert.deepEqual(await addressOwners(node), { [idle.address]: ["idle"] });
});

test("a sandbox is still starting until gracePeriod has passed", options, async (t) => {
  const { node, network, idle } = await nodeWithIdleSandbox(t, { gracePeriod: 600 });
  await startStandInRuntime(node);
  assert.match((await assertKeeps(network)).msg, /\(1 alive\)/);
  assert.match((await network.verdicts())[idle.address].reason, /may still be starting/);
  const sandbox = await makeSandbox(node, "heir");
  await until(
    "a grace period of 1 s",
    async () => (await network.call("ADD", sandbox, { direct: true, ipam: { gracePeriod: 1 } })).address,
  );
});

for (const via of MAIN_PLUGINS) {
  test(`${via}: an adopted sandbox is a ghost at once when its pod has a newer one`, options, async (t) => {
    const node = await bootNode(t);
    await startStandInRuntime(node);
    const network = new TestNetwork(node, { ...rangeOf(1), via, runtimeEndpoint: STAND_IN_SOCKET });
    const old = await network.addSandbox("old", { cri: true, cached: true, type: "host-local", uid: "pod" });
    await assertKeeps(network);
    await assertFrees(network, old.address, { sandbox: await makeSandbox(node, "new", { cri: true, uid: "pod" }) });
  });
}

test("in a crowd on a full range, each pod frees the address of its own adopted ghost", options, async (t) => {
  const node = await bootNode(t);
  await startStandInRuntime(node);
  const network = new TestNetwork(node, { ...rangeOf(4), via: "bridge", runtimeEndpoint: STAND_IN_SOCKET });
  const uids = ["a", "b", "c", "d"];
  for (const uid of uids) await network.addSandbox(`old-${uid}`, { cri: true, cached: true, type: "host-local", uid });
  const crowd = await Promise.all(
    ["w", "x", "y", "z", ...uids].map((uid) => makeSandbox(node, uid, { cri: true, uid })),
  );
  const answers = await Promise.all(crowd.map((sandbox) => network.call("ADD", sandbox, { direct: true })));
  assert.deepEqual(answers.map(({ address }) => address).sort(), [
    "10.1.0.2",
    "10.1.0.3",
    "10.1.0.4",
    "10.1.0.5",
    ...Array(4).fill(undefined),
  ]);
});

for (const behaviour of BAD_BEHAVIOURS) {
  test(`a sandbox is kept when the runtime ${behaviour}`, options, async (t) => {
    const { node, network } = await nodeWithIdleSandbox(t);
    await startStandInRuntime(node, { behaviour });
    const { msg, details } = await assertKeeps(network);
    assert.match(msg, /\(1 unknown\)/);
    assert.match(details, /the runtime at \/run\/stand-in\/cri.sock does not answer/);
  });
}

test('reclaim "dry-run" only says what it would free, and "off" says nothing', options, async (t) => {
  const { node, network, idle } = await nodeWithIdleSandbox(t);
  await startStandInRuntime(node);
  const add = async (reclaim) =>
    network.call("ADD", await makeSandbox(node, reclaim), { direct: true, ipam: { reclaim } });
  const dryRun = await add("dry-run");
  assert.match(dryRun.stderr, /dry-run: would reclaim 10\.1\.0\.2 \(pod default\/idle/);
  assert.match(dryRun.error.msg, /\(1 ghost\)/);
  const off = await add("off");
  assert.equal(off.stderr, "");
  assert.match(off.error.msg, /reclaim is "off"/);
  assert.deepEqual(await addressOwners(node), { [idle.address]: ["idle"] });
  assert.equal(network.leases()[idle.address], `${idle.id}\r\neth0`);
});
