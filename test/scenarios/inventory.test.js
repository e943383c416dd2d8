// `rm -rf` is the folk remedy for a full range. It must not put two pods on one address.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertKeeps } from "../testbed/assertions.js";
import { needs } from "../testbed/needs.js";
import { deleteNetns, MAIN_PLUGINS, makeSandbox, rangeOf, startProcessIn, TestNetwork } from "../testbed/network.js";
import { bootNode, NODE_PATH } from "../testbed/node.js";
import { cacheFileOf } from "./stage/chain.js";
import { toolsFirstOnPath } from "./stage/node.js";

const REMEDIES = {
  "the lease directory": "rm -rf /var/lib/cni/networks/pods",
  "every file in it": "rm /var/lib/cni/networks/pods/*",
  "the lease files alone": "rm /var/lib/cni/networks/pods/10.*",
  "the data directory": "rm -rf /var/lib/cni/networks",
  "all of /var/lib/cni": "rm -rf /var/lib/cni",
};

for (const [via, what] of [
  ...Object.keys(REMEDIES).map((what) => ["bridge", what]),
  ...["ptp", "macvlan"].flatMap((via) => [
    [via, "the data directory"],
    [via, "all of /var/lib/cni"],
  ]),
]) {
  test(`${via}: running pods' addresses are not handed out after deleting ${what}`, needs("plugins"), async (t) => {
    const network = new TestNetwork(await bootNode(t), { ...rangeOf(6), via });
    const { node } = network;
    const busy = await network.addSandbox("busy", { cached: true });
    const idle = await network.addSandbox("idle", { cached: true });
    const dead = await network.addSandbox("dead", { cached: true });
    await startProcessIn(node, busy);
    await deleteNetns(node, dead);
    await node.sh(REMEDIES[what]);

    const added = await Promise.all(["a", "b", "c", "d"].map((name) => network.addSandbox(name)));
    assert.deepEqual(added.map(({ address }) => address).sort(), ["10.1.0.4", "10.1.0.5", "10.1.0.6", "10.1.0.7"]);
    const isOwnerKnown = what !== "all of /var/lib/cni";
    assert.equal(network.leases()[idle.address], isOwnerKnown ? `${idle.id}\r\neth0` : undefined);
    assert.match(
      (await assertKeeps(network)).msg,
      isOwnerKnown ? /\(6 alive\)/ : /\(4 alive, 2 in use with no lease\)/,
    );
    const request = { ...(await makeSandbox(node, "request")), args: `IP=${busy.address}` };
    assert.equal((await network.call("ADD", request, { direct: true })).error.code, 102);

    await network.del(idle);
    assert.equal((await network.addSandbox("heir")).address, idle.address);
  });
}

for (const via of MAIN_PLUGINS) {
  test(
    `${via}: the first ADD after a switch finds the addresses that host-local has lost`,
    needs("plugins"),
    async (t) => {
      const network = new TestNetwork(await bootNode(t), { ...rangeOf(2), via });
      await network.addSandbox("old", { type: "host-local" });
      await network.node.sh(REMEDIES["the lease directory"]);
      assert.equal((await network.addSandbox("new")).address, "10.1.0.3");
    },
  );
}

for (const via of MAIN_PLUGINS) {
  test(
    `${via}: a lease is put back for a sandbox that hides its address, as gVisor does`,
    needs("plugins"),
    async (t) => {
      for (const remedy of [REMEDIES["the lease directory"], REMEDIES["the data directory"]]) {
        const network = new TestNetwork(await bootNode(t), { ...rangeOf(2), via });
        const sandbox = await network.addSandbox("gvisor", { cached: true });
        await network.node.sh(`ip -n gvisor addr flush dev eth0; ${remedy}`);
        assert.equal((await network.addSandbox("new")).address, "10.1.0.3");
        assert.equal(network.leases()[sandbox.address], `${sandbox.id}\r\neth0`);
      }
    },
  );
}

const CACHE_STATES = {
  "libcni's cache names it": () => {},
  "its cache entry cannot be read": (network, entry) => network.node.sh('rm "$1"; mkdir "$1"', entry),
  "its cache entry is older than 1,000 others": (network) => {
    for (let count = 0; count <= 1000; count++) network.writeCache({ id: `leaked${count}` }, {});
  },
};

for (const [state, prepare] of Object.entries(CACHE_STATES)) {
  test(`an ADD ahead of the inventory leaves a silent pod its address when ${state}`, needs("plugins"), async (t) => {
    const network = new TestNetwork(await bootNode(t), { ...rangeOf(2), via: "bridge" });
    const silent = await network.addSandbox("silent", { cached: true });
    await network.node.sh(`ip -n silent link set eth0 down; ${REMEDIES["the data directory"]}`);
    await prepare(network, cacheFileOf(network, silent));
    // Only the sweep lists the namespaces, so the ADD can ask the link meanwhile.
    const ip = `[ "$1" != netns ] || sleep 2.5; PATH=${NODE_PATH} exec ip "$@"`;
    const added = await network.addSandbox("new", { env: toolsFirstOnPath(network.node, "/run/slow", { ip }) });
    assert.equal(added.address, "10.1.0.3");
    const isOwnerKnown = state === "libcni's cache names it";
    assert.equal(network.leases()[silent.address], isOwnerKnown ? `${silent.id}\r\neth0` : undefined);
  });
}

test("the node's own addresses are skipped", needs(), async (t) => {
  const ranges = [[rangeOf(5)], [{ subnet: "fd00::/64" }]];
  const network = new TestNetwork(await bootNode(t), { ranges });
  await network.node.sh("ip addr add 10.1.0.2/32 dev lo; ip addr add fd00::2/128 dev lo");
  assert.deepEqual((await network.call("ADD", await makeSandbox(network.node, "a"))).addresses, [
    "10.1.0.3",
    "fd00::3",
  ]);
});
