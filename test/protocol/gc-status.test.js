import assert from "node:assert/strict";
import { test } from "node:test";
import { needs } from "../testbed/needs.js";
import { deleteNetns, idOf, rangeOf, startProcessIn, TestNetwork } from "../testbed/network.js";
import { bootNode } from "../testbed/node.js";

/** The bridge here knows CNI up to 1.0.0, and would not forward GC anyway. */
const direct = (extra, ipam) => ({ direct: true, ipam, extra: { cniVersion: "1.1.0", ...extra } });

test(
  "GC deletes the one interface of what the list omits, and spares what has an owner",
  needs("plugins"),
  async (t) => {
    const network = new TestNetwork(await bootNode(t), { ...rangeOf(9), via: "bridge" });
    const { node } = network;
    const [listed, omitted, busy] = [
      await network.addSandbox("listed"),
      await network.addSandbox("omitted"),
      await network.addSandbox("busy"),
    ];
    const second = await network.add({ ...omitted, ifname: "eth1" });
    await network.add({ id: idOf("vm"), netns: "/dev/null" }, { direct: true });
    await startProcessIn(node, busy);
    const valid = {
      "cni.dev/valid-attachments": [
        { containerID: listed.id, ifname: "eth0" },
        { containerID: omitted.id, ifname: "eth1" },
      ],
    };

    for (const reclaim of ["off", "dry-run"]) {
      assert.equal((await network.call("GC", undefined, direct(valid, { reclaim }))).status, 0);
      assert.equal(Object.keys(network.leases()).length, 5);
    }
    assert.equal((await network.call("GC", undefined, direct(valid))).status, 0);
    assert.deepEqual(Object.keys(network.leases()), [listed.address, busy.address, second]);
    assert.deepEqual(
      JSON.parse(await node.sh("ip -n omitted -j link")).map(({ ifname }) => ifname),
      ["lo", "eth1"],
    );
  },
);

test("GC with no list only sweeps", needs(), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(9));
  const [living, dead] = [await network.addSandbox("living"), await network.addSandbox("dead")];
  await deleteNetns(network.node, dead);
  await network.call("GC", undefined, direct());
  assert.deepEqual(Object.keys(network.leases()), [living.address]);
});

test("STATUS counts what can be reclaimed, and frees nothing", needs(), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(1));
  const sandbox = await network.addSandbox("a");
  const status = async (ipam) => (await network.call("STATUS", undefined, direct({}, ipam))).error?.code;
  assert.equal(await status(), 50);
  await deleteNetns(network.node, sandbox);
  assert.equal(await status(), undefined);
  assert.equal(await status({ reclaim: "dry-run" }), 50);
  assert.deepEqual(Object.keys(network.leases()), [sandbox.address]);
});
