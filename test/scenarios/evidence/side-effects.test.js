// Reclaiming and probing must not hurt what lives beside them.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFrees, assertKeeps } from "../../testbed/assertions.js";
import { needs } from "../../testbed/needs.js";
import {
  addressOwners,
  CACHE_FOLDER,
  deleteNetns,
  HIDING,
  idOf,
  rangeOf,
  startProcessIn,
} from "../../testbed/network.js";
import { NODE_PATH, until } from "../../testbed/node.js";
import { addThroughChain, delThroughChain, FIREWALL, hostPortTargets, withHostPort } from "../stage/chain.js";
import { bootNetwork, leak, leased, toolsFirstOnPath } from "../stage/node.js";

const options = needs("plugins", "tools");

test("a macvlan's probe leaves the neighbours' entry for the node as it was", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "macvlan" });
  const { node } = network;
  const dead = await leak(network, "dead");
  await node.sh(`
    ip netns add router; ip link set lan1 netns router; ip addr add 10.1.0.200/24 dev lan0
    ip -n router addr add 10.1.0.1/24 dev lan1; ip -n router link set lan1 up
    ip netns exec router sh -c 'echo 0 >/proc/sys/net/ipv4/neigh/lan1/locktime; busybox ping -c 1 -w 10 10.1.0.200'`);
  const macOfNode = async () => /lladdr (\S+)/.exec(await node.sh("ip -n router neigh show 10.1.0.200"))[1];
  const before = await macOfNode();
  await assertFrees(network, dead.address);
  assert.equal(await macOfNode(), before);
});

test("with a slow ip the probe still answers, and its link goes", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "macvlan" });
  const { node } = network;
  const dead = await leak(network, "dead");
  const env = toolsFirstOnPath(node, "/run/slow", { ip: `sleep 0.2; PATH=${NODE_PATH} exec ip "$@"` });
  await assertFrees(network, dead.address, { env });
  await until("the probe's link to go", async () => !(await node.sh("ip -o link")).includes("hlgc-"));
});

test("a sweep spares the rules of a sandbox that comes back while it tears down others", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(2), via: "bridge" });
  const { node } = network;
  const chainOf = (port) => ({ ...withHostPort(port), chain: [...withHostPort(port).chain, FIREWALL] });
  const pods = [await addThroughChain(network, "a", chainOf(1001)), await addThroughChain(network, "b", chainOf(1002))];
  for (const pod of pods) await deleteNetns(node, pod);
  // The sweep's first DEL says whose it is, and waits.
  await node.sh("mv /opt/cni/bin/firewall /run/firewall");
  const pause = "mkdir /run/first && echo $CNI_CONTAINERID >/run/paused && until [ -e /run/go ]; do sleep 0.05; done";
  toolsFirstOnPath(node, "/opt/cni/bin", { firewall: `${pause}; exec /run/firewall` });
  const sweeping = node.command("sweep");
  await until("the first DEL", () => node.exists("/run/paused") && node.read("/run/paused"));

  const waiting = pods.find(({ id }) => id !== node.read("/run/paused").trim());
  await delThroughChain(network, waiting, chainOf(1001 + pods.indexOf(waiting)));
  const living = await addThroughChain(network, "again", { ...chainOf(1003), id: waiting.id });
  node.write("/run/go", "");
  await sweeping;
  assert.deepEqual(leased(network), [living.address]);
  assert.deepEqual(await hostPortTargets(node), [living.address]);
  assert.ok((await node.sh("iptables -S CNI-FORWARD")).includes(`-s ${living.address}/32`));
});

test("GC spares an interface that a later sandbox has made under the same name", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(2), via: "bridge" });
  const earlier = await network.addSandbox("shared");
  await network.node.sh("ip -n shared link delete eth0");
  const later = { ...earlier, id: idOf("later") };
  const address = await network.add(later);
  const extra = { cniVersion: "1.1.0", "cni.dev/valid-attachments": [{ containerID: later.id, ifname: "eth0" }] };
  assert.equal((await network.call("GC", undefined, { direct: true, extra })).status, 0);
  assert.deepEqual(leased(network), [address]);
  assert.deepEqual(await addressOwners(network.node), { [address]: ["shared"] });
});

const IN_CONTAINER = [
  ...["unshare", "-n", ...HIDING.PID.slice(1), "sh", "-ec"],
  ...['mkdir /run/netns/own; touch /run/netns/own/x; unshare --net=/run/netns/own/x true; exec "$@"', "sh"],
];
const CONTAINED = { id: idOf("contained"), netns: "/run/netns/own/x" };

test("an ADD from a container that asks for a living pod's address frees nothing", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(5), via: "bridge" });
  const living = await network.addSandbox("living", { cached: true });
  await startProcessIn(network.node, living);
  const request = { ...CONTAINED, args: `IP=${living.address}` };
  assert.equal((await network.call("ADD", request, { wrap: IN_CONTAINER, direct: true })).error?.code, 102);
  assert.deepEqual(network.leases(), { [living.address]: `${living.id}\r\neth0` });
});

test("an ADD from a container on a full range frees no lease and no cache entry", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(2), via: "bridge" });
  const { node } = network;
  for (const name of ["a", "b"]) await startProcessIn(node, await network.addSandbox(name, { cached: true }));
  const { details } = await assertKeeps(network, { sandbox: CONTAINED, wrap: IN_CONTAINER, direct: true });
  assert.match(details, /sweep --assume-node/);
  assert.equal(node.list(CACHE_FOLDER).length, 2);
});
