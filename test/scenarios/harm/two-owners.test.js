// Places where the living look dead from the node. Their addresses go to nobody else.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFrees, assertKeeps } from "../../testbed/assertions.js";
import { needs } from "../../testbed/needs.js";
import { CACHE_FOLDER, deleteNetns, makeSandbox, rangeOf, startProcessIn, TestNetwork } from "../../testbed/network.js";
import { until } from "../../testbed/node.js";
import { findProgram } from "../../testbed/parts.js";
import { startContainer, startGuest } from "../stage/elsewhere.js";
import { bootNetwork, FAILS, HOST_LOCAL, leak, leased, startPod, toolsFirstOnPath } from "../stage/node.js";

const options = needs("plugins");

test(
  "a container whose ADD is the first after the switch frees nothing, and the node heals later",
  options,
  async (t) => {
    const network = await bootNetwork(t, { ...rangeOf(9), via: "bridge" });
    const { node } = network;
    const living = await network.addSandbox("living", { ...HOST_LOCAL, cached: true });
    await startProcessIn(node, living);
    const dead = await network.addSandbox("dead", { ...HOST_LOCAL, cached: true });
    await deleteNetns(node, dead);

    const { sandbox, wrap } = await startContainer(node);
    assert.equal(await network.add(sandbox, { wrap }), "10.1.0.4");
    assert.deepEqual(leased(network), [living.address, dead.address, "10.1.0.4"]);
    assert.equal(node.list(CACHE_FOLDER).length, 2);

    await node.sh("rm /run/.containerenv");
    await startPod(network, "next");
    assert.deepEqual(await network.states(), { [living.address]: "alive", "10.1.0.4": "unknown", "10.1.0.5": "alive" });
  },
);

test("a second machine on one dataDir leaves a macvlan that answers on their LAN", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "macvlan" });
  const { node } = network;
  const pod = await network.addSandbox("pod", { cached: true });
  const { pid, sandbox, wrap } = await startContainer(node, { isMachine: true });
  await node.sh(
    'ip link set lan1 down; ip link set lan1 netns "$1" name lan0; nsenter -t "$1" -n ip link set lan0 up',
    pid,
  );
  await until("the LAN's link", async () => /state UP/.test(await node.sh("ip link show lan0")));

  assert.match(
    (await assertKeeps(network, { sandbox, wrap })).details,
    /another boot ID, but its address still answers/,
  );
  // The macvlan plugin leaves its interface behind when the IPAM refuses.
  await node.sh('ip -n pod link delete eth0; "$@" ip -n own link delete eth0', ...wrap);
  await assertFrees(network, pod.address, { sandbox, wrap });
});

test("an address that was reserved with touch stays so, over a sweep and a reboot", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(2), via: "bridge" });
  const { node } = network;
  await network.addSandbox("first");
  node.write(`${network.folder}/10.1.0.3`, "");
  assert.match((await assertKeeps(network)).details, /10\.1\.0\.3 .*is unwatched: it is a reservation/);
  await node.reboot();
  await assertFrees(network, "10.1.0.2");
  await assertKeeps(network);
  assert.equal((await node.command("release", "10.1.0.3")).status, 0);
  assert.deepEqual(leased(network), ["10.1.0.2"]);
});

test("release asks the link before it frees a VM's lease", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(2), via: "bridge" });
  const { node } = network;
  await network.addSandbox("first", { cached: true });
  const address = await network.add({ id: "vm", netns: "/dev/null" }, { direct: true });
  const guest = await startGuest(node, "cni0", `${address}/24`);
  // The guest's link must not be what objects.
  node.write(`${CACHE_FOLDER}/pods-other-eth0`, {
    ...{ kind: "cniCacheV1", containerId: "other", ifName: "eth0", networkName: "pods" },
    result: { interfaces: [{ name: "tap0" }] },
  });

  const refused = await node.command("release", address);
  assert.equal(refused.status, 1);
  assert.match(refused.stderr, /its address still answers on the link/);
  await guest.kill();
  await until("the guest's link to go", async () => !(await node.sh("ip link")).includes("tap0"));
  assert.equal((await node.command("release", address)).status, 0);
});

test(
  "while ip fails, neither a shortage nor STATUS forgets a deleted lease whose netns is there",
  options,
  async (t) => {
    const network = await bootNetwork(t, { ...rangeOf(1), via: "bridge", cniVersion: "1.0.0" });
    const { node } = network;
    const pod = await network.addSandbox("pod");
    await node.sh('rm "$1"', `${network.folder}/${pod.address}`);
    const broken = { env: toolsFirstOnPath(node, "/run/broken", { ip: FAILS }), direct: true };
    const status = await network.call("STATUS", undefined, { ...broken, extra: { cniVersion: "1.1.0" } });
    assert.equal(status.error?.code, 50);
    await assertKeeps(network, broken);
    assert.equal((await network.call("ADD", await makeSandbox(node, "next"))).error?.code, 100);
    assert.deepEqual(leased(network), [pod.address]);
  },
);

const IP_5_15 = `case "$*" in *-batch*) lines=$(cat); case $lines in *" use"*) echo garbage >&2; exit 255 ;; esac
  echo "$lines" | ${findProgram("ip")} "$@"; exit ;; esac; exec ${findProgram("ip")} "$@"`;

for (const [why, mode, tools] of [
  ["ip is too old", "bridge", { ip: IP_5_15 }],
  ["its mode is private", "private", {}],
]) {
  test(`a macvlan that cannot be asked because ${why} keeps its lease, until a reboot`, options, async (t) => {
    const network = await bootNetwork(t, { ...rangeOf(1), via: "macvlan", main: { mode } });
    const { node } = network;
    const dead = await leak(network, "dead");
    const env = toolsFirstOnPath(node, "/opt/old", tools);
    assert.match(
      (await assertKeeps(network, { env })).details,
      /the link cannot be asked.*release --force 10\.1\.0\.2/,
    );
    await node.reboot();
    await assertFrees(network, dead.address, { env });
  });
}

test("two network names on one subnet and one bridge share no address, in a crowd either", options, async (t) => {
  const one = await bootNetwork(t, { ...rangeOf(50), via: "bridge" });
  const other = new TestNetwork(one.node, { ...rangeOf(50), via: "bridge", name: "multus" });
  const inTurn = [await one.addSandbox("a"), await other.addSandbox("b"), await one.addSandbox("c")];
  const atOnce = await Promise.all([..."defghi"].map((name, index) => [one, other][index % 2].addSandbox(name)));
  assert.equal(new Set([...inTurn, ...atOnce].map(({ address }) => address)).size, 9);
});

test("two network names on one subnet and two bridges both have the whole range", options, async (t) => {
  const one = await bootNetwork(t, { ...rangeOf(1), via: "bridge" });
  const main = { bridge: "cni1", isGateway: false };
  const other = new TestNetwork(one.node, { ...rangeOf(1), via: "bridge", name: "other", main });
  assert.equal((await one.addSandbox("a")).address, (await other.addSandbox("b")).address);
});
