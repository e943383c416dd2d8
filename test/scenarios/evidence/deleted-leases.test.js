// Deleted leases: what may be in use is not given, and what is not in use holds up no pod.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertKeeps } from "../../testbed/assertions.js";
import { needs } from "../../testbed/needs.js";
import { CACHE_FOLDER, deleteNetns, idOf, rangeOf } from "../../testbed/network.js";
import { addThroughChain, hostPortTargets, withHostPort } from "../stage/chain.js";
import {
  bootNetwork,
  FAILS,
  giveOwnStack,
  HOST_LOCAL,
  leak,
  leased,
  putOutOfSight,
  startPod,
  toolsFirstOnPath,
} from "../stage/node.js";
import { NODE_PATH } from "../../testbed/node.js";

const options = needs("plugins", "tools");
const deleteLeases = ({ node, folder }) => node.sh('rm -rf "$1"', folder);

test("after an inventory that could neither look nor ask, each ADD asks for its own address", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(5), via: "bridge" });
  const { node } = network;
  await network.addSandbox("living", HOST_LOCAL);
  await deleteLeases(network);
  const ip = `[ -e /run/mended ] || { ${FAILS}; }; PATH=${NODE_PATH} exec ip "$@"`;
  const env = toolsFirstOnPath(node, "/run/tools", { ip });
  await startPod(network, "first", { env, extra: { args: { cni: { ips: ["10.1.0.6"] } } } });
  node.write("/run/mended", "");
  assert.equal((await startPod(network, "second", { env })).address, "10.1.0.3");
});

test("a pod with its own stack that misses one question keeps its address", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(4), via: "bridge" });
  const { node } = network;
  const guest = await network.addSandbox("guest", HOST_LOCAL);
  await giveOwnStack(node, guest);
  await deleteLeases(network);
  await startPod(network, "first");
  await node.sh("ip -n guest link set eth0 arp off");
  await node.command("sweep");
  await node.sh('echo 10.1.0.5 | tr -d "\n" >"$1/last_reserved_ip.0"', network.folder);
  assert.equal((await startPod(network, "second")).address, "10.1.0.4");
});

test("a sandbox that host-local's DEL has taken down can be added again", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(5), via: "bridge" });
  const sandbox = await network.addSandbox("again");
  await network.del(sandbox, HOST_LOCAL);
  const address = await network.add(sandbox);
  assert.deepEqual(leased(network), [address]);
});

test("a deleted lease from another PID 1 gives way in a shortage, once the link is silent", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "bridge" });
  const keepingBootId =
    "f=/proc/sys/kernel/random/boot_id; cat $f >/run/id; mount -t proc proc /proc; mount --bind /run/id $f";
  const wrap = ["unshare", "-m", "-p", "-f", "sh", "-ec", `${keepingBootId}; "$@"`, "sh"];
  const dead = await leak(network, "dead", { wrap });
  await deleteLeases(network);
  assert.equal((await startPod(network, "next")).address, dead.address);
});

test("a deleted lease's address is given only once its host port has gone", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "bridge" });
  const { node } = network;
  const dead = await addThroughChain(network, "dead", withHostPort(1001));
  await deleteNetns(node, dead);
  await deleteLeases(network);
  await node.sh("mkdir /opt/real; mv /opt/cni/bin/portmap /opt/real");
  toolsFirstOnPath(node, "/opt/cni/bin", { portmap: "sleep 3; exec /opt/real/portmap" });
  assert.equal((await startPod(network, "next", { leavesSweeper: true })).address, dead.address);
  assert.deepEqual(await hostPortTargets(node), []);
});

test("an ADD reads a bounded share of an overgrown cache, and its own leases' entries", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "bridge" });
  const { node } = network;
  const dead = await leak(network, "dead-and-oldest", { ...HOST_LOCAL, id: "with-hyphens" });
  const resultOf = (netns) => ({
    interfaces: [{ name: "eth0", sandbox: netns }],
    ips: [{ address: `${dead.address}/24` }],
  });
  network.writeCache(dead, resultOf(dead.netns));
  for (let index = 0; index < 1200; index++) {
    network.writeCache({ id: idOf(`old${index}`) }, resultOf("/run/netns/gone"));
  }
  assert.match((await startPod(network, "next")).log, /its netns \S+dead-and-oldest is gone/);
  assert.equal(node.list(CACHE_FOLDER).length, 200);
  await node.command("sweep");
  assert.deepEqual(node.list(CACHE_FOLDER), []);
});

test("a macvlan with no lease keeps its address after its netns leaves every path", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(2), via: "macvlan" });
  const pod = await network.addSandbox("pod", HOST_LOCAL);
  await deleteLeases(network);
  await startPod(network, "first");
  await putOutOfSight(network.node, pod);
  assert.match((await assertKeeps(network)).msg, /1 in use with no lease/);
});
