// Leases that host-local made, and host-local at work in the same directory.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFrees, assertKeeps } from "../testbed/assertions.js";
import { needs } from "../testbed/needs.js";
import { CACHE_FOLDER, deleteNetns, idOf, makeSandbox, rangeOf, TestNetwork } from "../testbed/network.js";
import { bootNode, until } from "../testbed/node.js";

const HOST_LOCAL = { type: "host-local" };
const options = needs("plugins");

test(
  "a lease that the cache locates is adopted, and freed by the first ADD after its netns goes",
  options,
  async (t) => {
    const network = new TestNetwork(await bootNode(t), { ...rangeOf(50), via: "bridge" });
    const theirs = await network.addSandbox("theirs", { ...HOST_LOCAL, cached: true });
    await network.addSandbox("first");
    const { state, netns, pod } = (await network.verdicts())[theirs.address];
    assert.deepEqual({ state, netns, pod }, { state: "alive", netns: theirs.netns, pod: "default/theirs" });

    await deleteNetns(network.node, theirs);
    await network.addSandbox("second");
    assert.deepEqual(Object.keys(network.leases()), ["10.1.0.3", "10.1.0.4"]);
  },
);

test("a cached path that now holds another netns is not adopted", options, async (t) => {
  const network = new TestNetwork(await bootNode(t), { ...rangeOf(1), via: "bridge" });
  const theirs = await network.addSandbox("theirs", { ...HOST_LOCAL, cached: true });
  await deleteNetns(network.node, theirs);
  await makeSandbox(network.node, "theirs");
  await assertFrees(network, theirs.address);
});

test("leases with no trace wait for a shortage, which frees them all", options, async (t) => {
  const network = new TestNetwork(await bootNode(t), { ...rangeOf(4), via: "bridge" });
  for (const name of ["a", "b"]) await deleteNetns(network.node, await network.addSandbox(name, HOST_LOCAL));
  const living = await network.addSandbox("living", HOST_LOCAL);
  const ours = await network.addSandbox("ours");
  assert.equal(Object.keys(network.leases()).length, 4);

  await assertKeeps(network, { direct: true, sandbox: { id: idOf("vm"), netns: "/dev/null" } });
  const heir = await assertFrees(network, "10.1.0.2");
  assert.deepEqual(Object.keys(network.leases()), [heir.address, living.address, ours.address]);
});

test(
  "a traceless lease whose ID is no runtime's may be a paused VM's, and stays until it is released",
  options,
  async (t) => {
    const network = new TestNetwork(await bootNode(t), rangeOf(1));
    await deleteNetns(network.node, await network.addSandbox("theirs", { ...HOST_LOCAL, id: "cnitool-0123" }));
    assert.match((await assertKeeps(network)).details, /its ID is not a container runtime's/);
    const next = await makeSandbox(network.node, "next", { id: "cnitool-4567" });
    assert.match((await assertKeeps(network, { sandbox: next })).details, /run `host-local-gc release 10\.1\.0\.2`/);
    assert.equal((await network.node.command("release", "10.1.0.2")).status, 0);
    assert.equal(await network.add(next), "10.1.0.2");
  },
);

test("a torn cache entry spoils only its own lease's evidence", options, async (t) => {
  const network = new TestNetwork(await bootNode(t), { ...rangeOf(50), via: "bridge" });
  const [torn, dead] = [
    await network.addSandbox("torn", HOST_LOCAL),
    await network.addSandbox("dead", { ...HOST_LOCAL, cached: true }),
  ];
  network.node.write(`${CACHE_FOLDER}/pods-${torn.id}-eth0`, '{"kind":"cniCacheV1","containerId');
  await network.node.sh('mkfifo "$1"', `${CACHE_FOLDER}/pods-fifo-eth0`);
  await deleteNetns(network.node, dead);
  assert.deepEqual(await network.states(), { [torn.address]: "unknown", [dead.address]: "dead" });
});

test("host-local's lookalike of one of our leases is judged as its own", options, async (t) => {
  const network = new TestNetwork(await bootNode(t), { ...rangeOf(1), via: "bridge" });
  const ours = await network.addSandbox("ours");
  await network.del(ours, HOST_LOCAL);
  await deleteNetns(network.node, ours);
  // The same ID and the same address: only the inode tells the two files apart.
  const theirs = await network.addSandbox("theirs", { ...HOST_LOCAL, id: ours.id });
  await assertKeeps(network);
  assert.equal((await network.verdicts())[theirs.address].netns, null);
});

test("each frees the other's leases with DEL, a lookalike too", options, async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(1));
  await network.del(await network.addSandbox("ours"), HOST_LOCAL);
  assert.deepEqual(network.leases(), {});
  await network.del(await network.addSandbox("theirs", HOST_LOCAL));
  assert.deepEqual(network.leases(), {});
  await network.addSandbox("again");
  assert.deepEqual(network.node.list(network.folder), ["10.1.0.2", "last_reserved_ip.0", "lock"]);
});

test(
  "a sweep removes nothing while host-local holds its lock, and a plain ADD does not wait for it",
  options,
  async (t) => {
    const network = new TestNetwork(await bootNode(t), { ...rangeOf(2), lockTimeout: 1 });
    const { node } = network;
    const dead = await network.addSandbox("dead");
    const holder = await node.start("flock", [
      "-F",
      `${network.folder}/lock`,
      "sh",
      "-c",
      "touch /run/held; exec sleep infinity",
    ]);
    await until("the lock", () => node.exists("/run/held"));
    await network.addSandbox("plain");

    await deleteNetns(node, dead);
    const { error } = await network.call("ADD", await makeSandbox(node, "blocked"));
    assert.equal(error.code, 11);
    assert.match(error.msg, new RegExp(`host-local's lock .* held by process ${holder.pid}$`));
    await holder.kill();
    await assertFrees(network, dead.address);
  },
);
