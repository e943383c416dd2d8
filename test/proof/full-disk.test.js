import assert from "node:assert/strict";
import { test } from "node:test";
import { assertKeeps } from "../testbed/assertions.js";
import { needs } from "../testbed/needs.js";
import { makeSandbox, rangeOf, TestNetwork } from "../testbed/network.js";
import { bootNode } from "../testbed/node.js";

const FILLERS = {
  blocks: "cat /dev/zero > /var/lib/cni/filler || true",
  inodes: "i=0; while touch /var/lib/cni/filler$i; do i=$((i + 1)); done",
};

async function smallDisk(t, ipam) {
  const node = await bootNode(t);
  await node.sh("mkdir /var/lib/cni; mount -t tmpfs -o size=256k,nr_inodes=64 tmpfs /var/lib/cni");
  return new TestNetwork(node, ipam);
}

for (const [what, fill] of Object.entries(FILLERS)) {
  test(`with no ${what} left, ADD is code 5 and leaves nothing behind, and DEL still frees`, needs(), async (t) => {
    const network = await smallDisk(t, rangeOf(2));
    const { node } = network;
    const first = await network.addSandbox("first");
    const refused = await makeSandbox(node, "refused");
    await node.sh(fill);
    const state = () => [node.tree(network.folder), Object.keys(node.tree(network.home))];
    const before = state();

    const { error } = await network.call("ADD", refused);
    assert.equal(error.code, 5);
    assert.match(error.msg, /no space left on device/);
    assert.deepEqual(state(), before);

    await network.del(first);
    assert.deepEqual(network.leases(), {});
    await node.sh("rm /var/lib/cni/filler*");
    assert.deepEqual([await network.add(refused), await network.add(first)], ["10.1.0.3", "10.1.0.2"]);
  });

  test(`with no ${what} left, a deleted lease's address stays guarded`, needs("plugins"), async (t) => {
    const network = await smallDisk(t, { ...rangeOf(1), via: "bridge" });
    const { node } = network;
    const { address } = await network.addSandbox("living");
    await node.sh(`rm "$1"; ${fill}`, `${network.folder}/${address}`);
    assert.ok((await network.call("ADD", await makeSandbox(node, "refused"))).error);
    await node.sh("rm /var/lib/cni/filler*");
    await node.command("sweep");
    assert.match((await assertKeeps(network, { direct: true })).msg, /\(1 alive\)/);
  });
}
