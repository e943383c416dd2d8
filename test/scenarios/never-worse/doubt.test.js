// Where the inventory cannot account for a sandbox, it asks the link. It never refuses the pod for that.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFrees, assertKeeps } from "../../testbed/assertions.js";
import { needs } from "../../testbed/needs.js";
import { deleteNetns, MAIN_PLUGINS, makeSandbox, rangeOf } from "../../testbed/network.js";
import {
  addLanHost,
  bootNetwork,
  DUAL_STACK,
  giveOwnStack,
  HOST_LOCAL,
  putOutOfSight,
  skipDad,
  startPod,
} from "../stage/node.js";

const options = needs("plugins");

test("a bridge whose uplink is a veth starts pods and reclaims, around the LAN's hosts", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(3), via: "bridge", main: { bridge: "lan", isGateway: false } });
  await addLanHost(network.node, { bridge: "lan", cidrs: ["10.1.0.3/24"] });
  const pods = [await network.addSandbox("a"), await network.addSandbox("b")];
  assert.deepEqual(
    pods.map(({ address }) => address),
    ["10.1.0.2", "10.1.0.4"],
  );
  await deleteNetns(network.node, pods[1]);
  await assertFrees(network, "10.1.0.4");
});

test("a leftover veth costs the address that answers behind it, until it goes", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(2), via: "bridge" });
  const { node } = network;
  const leftover = await network.addSandbox("leftover", HOST_LOCAL);
  const holder = await putOutOfSight(node, leftover);
  await network.del({ ...leftover, netns: "" }, HOST_LOCAL);

  assert.equal((await network.addSandbox("first")).address, "10.1.0.3");
  assert.match((await assertKeeps(network)).msg, /1 in use with no lease/);
  await holder.kill();
  assert.equal((await network.addSandbox("heir")).address, leftover.address);
});

async function loseAllFilesUnderOwnStack(t, config) {
  const network = await bootNetwork(t, config);
  const { node } = network;
  await node.sh("ip addr add 192.0.2.10/32 dev lo");
  await skipDad(node);
  const pod = await makeSandbox(node, "own-stack");
  await skipDad(node, pod);
  const { addresses } = await network.call("ADD", pod);
  await giveOwnStack(node, pod, addresses);
  await node.sh("rm -r /var/lib/cni");
  return network;
}

const neighbours = (node) => node.sh("ip neigh show nud all | grep -E '^(10|198|fd00|2001)[.:]' || true");
const linkNames = async (node) => JSON.parse(await node.sh("ip -j link")).map(({ ifname }) => ifname);

for (const via of MAIN_PLUGINS) {
  test(`${via}: a pod with a stack of its own gets no twin after the loss of all files`, options, async (t) => {
    const network = await loseAllFilesUnderOwnStack(t, { ...DUAL_STACK(200), via });
    const { node } = network;
    await node.sh("ip neigh flush nud all");
    const links = await linkNames(node);
    assert.deepEqual((await startPod(network, "next", { direct: true })).addresses, ["10.1.0.3", "fd00::3"]);
    assert.equal(await neighbours(node), "", "the probe leaves no neighbour entry");
    assert.deepEqual(await linkNames(node), links);
  });
}

test("in a range too large to ask whole, each ADD asks for its own address", options, async (t) => {
  const network = await loseAllFilesUnderOwnStack(t, { subnet: "fd00::/48", via: "bridge" });
  const { node } = network;
  const request = async (address) =>
    network.call("ADD", { ...(await makeSandbox(node, address)), args: `IP=${address}` }, { direct: true });
  assert.equal((await request("fd00::9")).address, "fd00::9");
  assert.match((await request("fd00::2")).error.details, /it answers on the link/);
  assert.equal((await startPod(network, "next", { direct: true })).address, "fd00::3");
});

test('with probe "never" an ADD in doubt asks nobody, warns, and does as host-local does', options, async (t) => {
  const network = await loseAllFilesUnderOwnStack(t, { ...rangeOf(9), via: "bridge", probe: "never" });
  const { address, log } = await startPod(network, "next", { direct: true });
  assert.equal(address, "10.1.0.2");
  assert.match(log, /the link cannot be asked: probe is "never"/);
});

test("a router that answers for every address is ignored, and a pod beside it is not", options, async (t) => {
  const network = await loseAllFilesUnderOwnStack(t, { ...rangeOf(9), via: "bridge" });
  const script = `cd /proc/sys/net/ipv4; echo 1 >ip_forward; echo 1 >conf/eth0/proxy_arp; echo 0 >neigh/eth0/proxy_delay
    ip link add wan up type bridge; ip route add default dev wan; ip route add 10.1.0.1 dev eth0; ip route add 10.1.0.2 dev eth0`;
  await addLanHost(network.node, { bridge: "cni0", script });
  const { address, log } = await startPod(network, "next");
  assert.equal(address, "10.1.0.3");
  assert.match(log, /answers for every address on cni0, so its answers are ignored/);
});

test("the probe leaves alone a neighbour entry that was made by hand", options, async (t) => {
  const network = await loseAllFilesUnderOwnStack(t, { ...rangeOf(9), via: "bridge" });
  const { node } = network;
  await node.sh("ip neigh flush nud all; ip neigh add 10.1.0.7 lladdr 02:00:00:00:00:07 dev cni0");
  assert.equal((await startPod(network, "next", { direct: true })).address, "10.1.0.3");
  assert.equal(await neighbours(node), "10.1.0.7 dev cni0 lladdr 02:00:00:00:00:07 PERMANENT");
});
