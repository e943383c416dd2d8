// A sweep takes no link and no rule from a running pod, and leaves no host port that leads to one.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFrees, assertKeeps } from "../../testbed/assertions.js";
import { EXECUTABLE } from "../../testbed/disk.js";
import { needs } from "../../testbed/needs.js";
import { CACHE_FOLDER, deleteNetns, makeSandbox, rangeOf } from "../../testbed/network.js";
import { STAND_IN_SOCKET, startStandInRuntime } from "../../testbed/stand-in-runtime.js";
import { addThroughChain, cacheFileOf, delThroughChain, hostPortTargets, withHostPort } from "../stage/chain.js";
import { gateAtDel, gateAtIp } from "../stage/gate.js";
import { bootNetwork, FAILS, HOST_LOCAL, leak, leased, startPod, toolsFirstOnPath } from "../stage/node.js";

const options = needs("root", "plugins", "tools");

/** As Calico does: the host's veth is named after the pod, and replaces any link of that name. */
async function addAsCalico(network, name, how = {}) {
  const { node } = network;
  const sandbox = await makeSandbox(node, name, { cri: true, uid: "web" });
  const address = await network.add(sandbox, how);
  const script = `ip link delete cali-web 2>/dev/null || true
    ip link add cali-web up type veth peer name eth0 netns "$1"
    ip -n "$1" addr add "$2/32" dev eth0; ip -n "$1" link set eth0 up; ip route add "$2" dev cali-web`;
  await node.sh(script, name, address);
  const interfaces = [{ name: "cali-web" }, { name: "eth0", sandbox: sandbox.netns }];
  network.writeCache(sandbox, { interfaces, ips: [{ address: `${address}/32` }] });
  return { ...sandbox, address };
}

test("the fence of a ghost spares the veth of its successor, which has the same name", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(5), runtimeEndpoint: STAND_IN_SOCKET, gracePeriod: 0 });
  const { node } = network;
  await startStandInRuntime(node);
  await addAsCalico(network, "ghost");
  const gate = gateAtIp(node, "*netns\\ delete*");
  const sweeping = node.run(EXECUTABLE, ["sweep"], { env: gate.env });
  await gate.reached();
  const successor = await addAsCalico(network, "successor");
  gate.open();
  assert.equal((await sweeping).status, 0);
  assert.match(await node.sh("ip -n successor addr show eth0"), new RegExp(`inet ${successor.address}/`));
  assert.deepEqual(leased(network), [successor.address]);
});

test("the old cache entries of a running pod, which name its veth, do not fill the range", options, async (t) => {
  const network = await bootNetwork(t, rangeOf(4));
  const { node } = network;
  for (const name of ["one", "two", "three"]) await deleteNetns(node, await addAsCalico(network, name, HOST_LOCAL));
  await node.sh('rm "$1"/10.*', network.folder);
  const running = await addAsCalico(network, "running", HOST_LOCAL);
  const next = await startPod(network, "next");
  assert.deepEqual(leased(network).sort(), [next.address, running.address].sort());
});

const addCrioRule = (node, address) =>
  node.sh(
    'iptables -t nat -N CRIO-HP-A; iptables -t nat -A CRIO-HP-A -p tcp -j DNAT --to-destination "$1:80"',
    address,
  );

test("a host port that has no DEL to replay is deleted, and a Service's rule stays", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(2), via: "bridge" });
  const { node } = network;
  const ofCrio = await network.addSandbox("of-crio", { cri: true, cached: true });
  await addCrioRule(node, ofCrio.address);
  const uncached = await addThroughChain(network, "uncached", withHostPort(5300));
  await node.sh('rm "$1"', cacheFileOf(network, uncached));
  await node.sh(
    'iptables -t nat -N KUBE-SEP-A; iptables -t nat -A KUBE-SEP-A -p tcp -j DNAT --to-destination "$1:80"',
    ofCrio.address,
  );
  for (const pod of [ofCrio, uncached]) await deleteNetns(node, pod);

  await startPod(network, "next");
  assert.equal(leased(network).length, 1);
  assert.deepEqual(await hostPortTargets(node), [ofCrio.address]);
  assert.match(await node.sh("iptables -t nat -S KUBE-SEP-A"), /DNAT/);
});

test("a host port that cannot be deleted keeps its lease", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "bridge" });
  const { node } = network;
  const env = toolsFirstOnPath(node, "/run/broken", { "iptables-restore": FAILS });
  const dead = await leak(network, "dead", { env });
  await addCrioRule(node, dead.address);
  assert.match((await assertKeeps(network, { env })).details, /cannot delete its host port: iptables-restore failed/);
  await node.sh("iptables -t nat -F CRIO-HP-A");
  await assertFrees(network, dead.address, { env });
});

test("a container that comes back under its ID during a sweep keeps its host port", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(5), via: "bridge" });
  const { node } = network;
  const old = await addThroughChain(network, "old", withHostPort(5300));
  await deleteNetns(node, old);
  const gate = await gateAtDel(node, "portmap");
  const sweeping = node.command("sweep");
  await gate.reached();

  const restarting = delThroughChain(network, { ...old, netns: "" }, withHostPort(5300)).then(() =>
    addThroughChain(network, "new", { ...withHostPort(5300), id: old.id }),
  );
  // Another container's calls do not wait.
  await network.del(await startPod(network, "other"));
  assert.deepEqual(leased(network), [old.address]);
  gate.open();
  const [{ address }] = await Promise.all([restarting, sweeping]);
  assert.deepEqual(await hostPortTargets(node), [address]);
});

test(
  "the DEL of a sweep that was killed does not go on to take the rules of a container that came back",
  options,
  async (t) => {
    const network = await bootNetwork(t, { ...rangeOf(5), via: "bridge" });
    const { node } = network;
    const old = await addThroughChain(network, "old", withHostPort(5300));
    await deleteNetns(node, old);
    const gate = await gateAtDel(node, "portmap");
    const sweep = await node.start(EXECUTABLE, ["sweep"]);
    await gate.reached();
    await sweep.kill();

    await delThroughChain(network, { ...old, netns: "" }, withHostPort(5300));
    const { address } = await addThroughChain(network, "new", { ...withHostPort(5300), id: old.id });
    assert.equal(await node.sh("grep -ls CNI_COMMAND=DEL /proc/[0-9]*/environ || true"), "");
    gate.open();
    assert.deepEqual(await hostPortTargets(node), [address]);
  },
);

test("an hour of suspend does not use up the grace period", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "bridge", runtimeEndpoint: STAND_IN_SOCKET });
  const { node } = network;
  await startStandInRuntime(node);
  const starting = await network.addSandbox("starting", { cri: true, cached: true });
  node.write("/run/uptime", `${parseFloat(node.read("/proc/uptime")) + 3600} 0\n`);
  await node.sh("mount --bind /run/uptime /proc/uptime");
  await assertKeeps(network);
  assert.match((await network.verdicts())[starting.address].reason, /it may still be starting/);
});

test(
  "a reclaimed pod leaves no loopback entry in libcni's cache, and a running pod keeps its own",
  options,
  async (t) => {
    const network = await bootNetwork(t, { ...rangeOf(2), via: "bridge" });
    const { node } = network;
    const [dead, living] = [
      await network.addSandbox("dead", { cached: true }),
      await network.addSandbox("living", { cached: true }),
    ];
    for (const { id } of [dead, living]) node.write(`${CACHE_FOLDER}/cni-loopback-${id}-lo`, "{}");
    await deleteNetns(node, dead);
    await assertFrees(network, dead.address);
    assert.deepEqual(node.list(CACHE_FOLDER), [`cni-loopback-${living.id}-lo`, `pods-${living.id}-eth0`]);
  },
);

test("an iptables that fails keeps the lease, though nft works", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "bridge" });
  const { node } = network;
  const env = toolsFirstOnPath(node, "/run/broken", { "iptables-save": FAILS });
  await node.sh("mkdir -p /usr/local/sbin");
  toolsFirstOnPath(node, "/usr/local/sbin", { nft: "true" });
  await leak(network, "dead", { env });
  assert.match((await assertKeeps(network, { env })).details, /cannot look for its host ports: iptables-save failed/);
});

test("a host port in nftables keeps the lease until it is deleted", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "bridge" });
  const { node } = network;
  const dead = await leak(network, "dead");
  // The test machines' kernels may lack nftables.
  const nft = `case $2 in tables) echo "table ip cni_hostport" ;; *) cat /run/rules ;; esac`;
  await node.sh("mkdir -p /usr/local/sbin");
  toolsFirstOnPath(node, "/usr/local/sbin", { nft });
  node.write(
    "/run/rules",
    `table ip cni_hostport {\n\tchain hostports {\n\t\ttcp dport 8080 dnat to ${dead.address}:80\n\t}\n}\n`,
  );
  assert.match((await assertKeeps(network)).details, /delete this rule by hand: tcp dport 8080 dnat to 10\.1\.0\.2:80/);
  node.write("/run/rules", "table ip cni_hostport {\n}\n");
  await assertFrees(network, dead.address);
});

test("a host port that two copies of iptables list is deleted once", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "bridge" });
  const { node } = network;
  const dead = await leak(network, "dead", HOST_LOCAL);
  await addCrioRule(node, dead.address);
  const tools = ["iptables", "iptables-save", "iptables-restore"].map((name) => [name, `exec /opt/tools/${name} "$@"`]);
  toolsFirstOnPath(node, "/var/lib/rancher/k3s/data/current/bin/aux", Object.fromEntries(tools));
  await assertFrees(network, dead.address);
  assert.deepEqual(await hostPortTargets(node), []);
});
