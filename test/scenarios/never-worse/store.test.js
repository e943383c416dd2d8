// A store that is damaged or cannot be written stops no pod that host-local would start.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFrees } from "../../testbed/assertions.js";
import { needs } from "../../testbed/needs.js";
import { DATA_DIR, deleteNetns, makeSandbox, rangeOf, TestNetwork } from "../../testbed/network.js";
import { bootNode } from "../../testbed/node.js";
import { bootNetwork, HOST_LOCAL, leak, leased, startPod } from "../stage/node.js";

const options = needs("plugins");
const SIDE = `${DATA_DIR}/.host-local-gc`;

/** Each has the script that does the damage, and the one that mends it. */
const UNUSABLE = {
  "read-only": [`mount --bind -o ro ${SIDE} ${SIDE}`, `umount ${SIDE}`],
  "a file": [`mv ${SIDE} /var/tmp/side; touch ${SIDE}`, `rm ${SIDE}; mv /var/tmp/side ${SIDE}`],
  "on another file system": [`mount -t tmpfs tmpfs ${SIDE}`, `umount ${SIDE}`],
  "a link that leads nowhere": [`rm -r ${SIDE}; ln -s /var/nowhere/at/all ${SIDE}`, `rm ${SIDE}`],
};

for (const [what, [damage, mend]] of Object.entries(UNUSABLE)) {
  test(`while the side folder is ${what}, ADD and DEL do what host-local does`, options, async (t) => {
    const network = await bootNetwork(t, { ...rangeOf(2), via: "bridge" });
    const { node } = network;
    const before = await network.addSandbox("before");
    await node.sh(damage);

    const during = await startPod(network, "during");
    assert.match(during.log, /allocated as host-local would/);
    network.writeCache(during, {
      interfaces: [{ name: "eth0", sandbox: during.netns }],
      ips: [{ address: "10.1.0.3/24" }],
    });
    await network.del(before);
    assert.deepEqual(network.leases(), { "10.1.0.3": `${during.id}\r\neth0` });
    assert.equal((await network.addSandbox("heir")).address, before.address);

    await node.sh(mend);
    await deleteNetns(node, during);
    await assertFrees(network, during.address);
  });
}

test("with a read-only side folder, DEL warns and ADD still skips what is in use with no lease", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(3), via: "bridge" });
  const { node } = network;
  await network.addSandbox("leaseless", HOST_LOCAL);
  await node.sh("rm -r /var/lib/cni");
  const first = await network.addSandbox("first");
  await node.sh(UNUSABLE["read-only"][0]);
  assert.match((await network.call("DEL", first)).stderr, /released without updating the records: .*read-only/i);
  const added = [await network.addSandbox("a"), await network.addSandbox("b")];
  assert.deepEqual(
    added.map(({ address }) => address),
    ["10.1.0.4", "10.1.0.3"],
  );
});

const DAMAGED = {
  "notes of the wrong shape": `sed -i -E 's/^(@[a-z]+[^ ]*) .*/\\1 [null,{"node":7}]/' records; grep -q '^@sweep .null' records`,
  "records of the wrong shape": `sed -i -E 's/^(10[.0-9]+) .*/\\1 {"sandbox":"x"}/' records; grep -q '"sandbox":"x"' records`,
  "noise for records": "yes 'ÿ{[' | head -c 9000 >records",
  "a FIFO for records": "rm records; mkfifo records",
  "a folder for the event log": "rm events; mkdir events",
  "a FIFO for the event log": "rm events; mkfifo events",
  "a folder for the anchor": "rm anchor; mkdir -p anchor/below",
  "a file for the sweep's lock": "touch sweep.lock",
};

test("no damage inside the side folder stops a pod, or gives an address twice", needs(), async (t) => {
  const node = await bootNode(t);
  const [first, second] = [await makeSandbox(node, "first"), await makeSandbox(node, "second")];
  for (const [index, [what, damage]] of Object.entries(DAMAGED).entries()) {
    await t.test(what, async () => {
      const network = new TestNetwork(node, { ...rangeOf(2), name: `pods-${index}` });
      await network.add(first);
      await node.sh(`cd "$1"; ${damage}`, network.home);
      assert.equal(await network.add(second), "10.1.0.3");
      await network.del(first);
      assert.deepEqual(leased(network), ["10.1.0.3"]);
      assert.equal(await network.add(first), "10.1.0.2");
    });
  }
});

test("a dead lease that cannot be removed is that lease's trouble alone", needs(), async (t) => {
  const network = await bootNetwork(t, rangeOf(3));
  const { node } = network;
  const [stuck, dead] = [await network.addSandbox("stuck"), await network.addSandbox("dead")];
  await node.sh('mount --bind -o ro "$1" "$1"', `${network.folder}/${stuck.address}`);
  await deleteNetns(node, stuck);
  assert.match((await startPod(network, "plain")).log, /kept 10\.1\.0\.2 .*cannot remove its file/);

  await deleteNetns(node, dead);
  await deleteNetns(node, await assertFrees(network, dead.address));
  assert.match((await node.command("sweep")).stdout, /freed 1 lease, kept 2/);
  await leak(network, "again");
  const { error } = await network.call("GC", undefined, { extra: { cniVersion: "1.1.0" } });
  assert.equal(error.msg, "1 lease could not be freed");
  assert.deepEqual(leased(network), [stuck.address, "10.1.0.4"]);
});

for (const folder of [`${DATA_DIR}/pods`, "/var/lib/cni"]) {
  test(`where ${folder} is read-only, the error says so`, needs(), async (t) => {
    const network = await bootNetwork(t, rangeOf(9));
    const { node } = network;
    const first = await network.addSandbox("first");
    await node.sh('mount --bind -o ro "$1" "$1"', folder);
    for (const [command, sandbox] of Object.entries({ ADD: await makeSandbox(node, "second"), DEL: first })) {
      const { error } = await network.call(command, sandbox);
      assert.equal(error.code, 5, command);
      assert.match(error.msg, /read-only file system/i);
    }
  });
}
