// Sandboxes that are gone: an ADD on a full range takes their addresses.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { assertFrees, assertKeeps } from "../testbed/assertions.js";
import { needs } from "../testbed/needs.js";
import {
  deleteNetns,
  idOf,
  inodeOf,
  MAIN_PLUGINS,
  makeSandbox,
  rangeOf,
  startProcessIn,
  TestNetwork,
} from "../testbed/network.js";
import { bootNode, until } from "../testbed/node.js";

for (const via of [undefined, ...MAIN_PLUGINS]) {
  test(
    `${via ?? "no link"}: a netns deleted with no DEL is freed, and the log names address, pod and reason`,
    needs(...(via ? ["plugins"] : [])),
    async (t) => {
      const network = new TestNetwork(await bootNode(t), { ...rangeOf(2), via });
      const [dead, living] = [await network.addSandbox("dead"), await network.addSandbox("living")];
      await assertKeeps(network);
      await deleteNetns(network.node, dead);

      const { log } = await assertFrees(network, dead.address);
      assert.match(log, /reclaimed 10\.1\.0\.2 \(pod default\/dead, .*its netns \/var\/run\/netns\/dead is gone/);
      assert.equal(network.leases()[living.address], `${living.id}\r\neth0`);
    },
  );
}

test("every ADD sweeps, not only one on a full range", needs(), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(50));
  await deleteNetns(network.node, await network.addSandbox("dead"));
  assert.equal((await network.addSandbox("next")).address, "10.1.0.3");
  assert.deepEqual(Object.keys(network.leases()), ["10.1.0.3"]);
});

async function startContainer(node, name) {
  const running = await node.start("unshare", ["-n", "sleep", "infinity"]);
  const netns = `/proc/${running.pid}/ns/net`;
  await until("its netns", async () => (await inodeOf(node, netns)) !== (await inodeOf(node, "/proc/1/ns/net")));
  return { ...running, id: idOf(name), netns };
}

const KINDS = {
  mounted: { make: makeSandbox, end: deleteNetns },
  "process's": { make: startContainer, end: (_, container) => container.kill() },
};

/** The kernel hands out the lowest free number, but other tests compete for it, so this may take rounds. */
async function replaceWithSameInode(network, oldKind, nextKind, options) {
  const { node } = network;
  for (let round = 0; ; round++) {
    const old = await KINDS[oldKind].make(node, `old-${round}`);
    const [address, inode] = [await network.add(old, options), await inodeOf(node, old.netns)];
    await KINDS[oldKind].end(node, old);
    await sleep(100);
    for (let spare = 0; spare < 10; spare++) {
      const next = await KINDS[nextKind].make(node, `spare-${round}-${spare}`);
      if ((await inodeOf(node, next.netns)) === inode) return { old: { ...old, address }, next };
    }
    await network.del(old, { direct: true });
  }
}

for (const [oldKind, nextKind, via] of [
  ["mounted", "mounted"],
  ["mounted", "process's", "bridge"],
  ["process's", "mounted"],
  ["process's", "process's"],
]) {
  test(`a dead ${oldKind} netns is freed when a ${nextKind} one has its inode number`, needs("plugins"), async (t) => {
    const network = new TestNetwork(await bootNode(t), { ...rangeOf(1), via });
    const { old, next } = await replaceWithSameInode(network, oldKind, nextKind, { cached: Boolean(via) });
    await startProcessIn(network.node, next);
    await assertFrees(network, old.address);
  });
}

test("a dead netns is freed when the next has its inode number and its path", needs(), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(1));
  const { old, next } = await replaceWithSameInode(network, "mounted", "mounted");
  await network.node.sh('touch "$2"; mount --bind "$1" "$2"', next.netns, old.netns);
  await assertFrees(network, old.address, { sandbox: { ...next, netns: old.netns } });
});

test("a reboot frees everything", needs(), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(2));
  await network.addSandbox("a");
  await network.addSandbox("b");
  await network.node.reboot();

  // The paths come back, as they do under podman.
  await makeSandbox(network.node, "a");
  const { log } = await assertFrees(network, "10.1.0.2");
  assert.match(log, /before the node last booted/);
  assert.deepEqual(Object.keys(network.leases()), ["10.1.0.2"]);
});

test("a power cut with empty lease files and torn records frees everything", needs(), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(4));
  const { node, folder, home } = network;
  for (const name of ["a", "b", "c", "d"]) await network.addSandbox(name);
  node.write(`${folder}/10.1.0.2`, "");
  node.write(`${folder}/10.1.0.4`, "\0".repeat(70));
  node.write(`${folder}/10.1.0.5`, "");
  node.write(`${folder}/last_reserved_ip.0`, "");
  const records = node.read(`${home}/records`);
  fs.truncateSync(node.path(`${home}/records`), records.indexOf("\n10.1.0.4 ") + 60);
  await sleep(50);
  await node.reboot();

  await assertFrees(network, "10.1.0.2");
  assert.deepEqual(Object.keys(network.leases()), ["10.1.0.2"]);
});

for (const via of MAIN_PLUGINS) {
  test(
    `${via}: a node that is a container restarts with the same boot ID, and needs the operator's word`,
    needs("plugins"),
    async (t) => {
      const network = new TestNetwork(await bootNode(t), { ...rangeOf(1), via });
      const old = await network.addSandbox("old", { cri: true, cached: true });
      await network.node.reboot({ keepBootId: true });
      assert.deepEqual(await network.states(), { [old.address]: "unknown" });
      assert.match((await assertKeeps(network)).details, /run `host-local-gc sweep --assume-node`/);
      assert.deepEqual((await network.node.commandJson("sweep")).networks[0].freed, []);
      const [{ freed }] = (await network.node.commandJson("sweep", "--assume-node")).networks;
      assert.deepEqual(
        freed.map(({ address }) => address),
        [old.address],
      );
      // From then on it is the node, and heals by itself.
      await deleteNetns(network.node, await network.addSandbox("new"));
      await assertFrees(network, old.address);
    },
  );
}

test("a netns named by /proc/PID/ns/net is kept while the process runs, and freed when it ends", needs(), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(1));
  const { node } = network;
  const first = await startContainer(node, "first");
  const address = await network.add(first);
  await assertKeeps(network);
  await first.kill();
  await assertFrees(network, address, { sandbox: await startContainer(node, "second") });
});

test("the same ID gets its address again when its old sandbox is dead", needs(), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(50));
  const old = await network.addSandbox("old");
  await network.addSandbox("bystander");
  await deleteNetns(network.node, old);

  // The container's new process bears the ID already.
  await network.node.start("sh", ["-c", "sleep infinity; :", "containerd-shim", "-id", old.id]);
  const again = await assertFrees(network, old.address, {
    sandbox: await makeSandbox(network.node, "new", { id: old.id }),
  });

  await network.del(old);
  assert.ok(network.leases()[old.address], "the old sandbox's late DEL leaves the new one its lease");
  await network.del(again);
  assert.equal(network.leases()[old.address], undefined);
});

test("a request for a dead sandbox's address gets it, and for a living one's does not", needs(), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(50));
  const old = await network.addSandbox("old");
  const sandbox = { ...(await makeSandbox(network.node, "new")), args: `IP=${old.address}` };
  const { error } = await network.call("ADD", sandbox);
  assert.equal(error.code, 102);
  assert.match(error.details, /pod default\/old.* is alive/);

  await deleteNetns(network.node, old);
  await assertFrees(network, old.address, { sandbox });
});

test("a plain file as CNI_NETNS holds its lease for as long as it exists", needs(), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(1));
  network.node.write("/run/marker", "");
  const address = await network.add({ id: "file", netns: "/run/marker" });
  await assertKeeps(network);
  fs.rmSync(network.node.path("/run/marker"));
  await assertFrees(network, address);
});

test("the address's neighbour entry goes with its lease", needs("plugins"), async (t) => {
  const network = new TestNetwork(await bootNode(t), { ...rangeOf(2), via: "bridge" });
  const { node } = network;
  const dead = await network.addSandbox("dead", { cached: true });
  const living = await network.addSandbox("living", { cached: true });
  for (const { address } of [dead, living]) {
    await node.sh('ip neigh replace "$1" lladdr 02:00:00:00:00:01 dev cni0 nud stale', address);
  }
  await deleteNetns(node, dead);

  await node.command("sweep");
  assert.doesNotMatch(await node.sh('ip neigh show "$1"', dead.address), /02:00:00:00:00:01/);
  assert.match(await node.sh('ip neigh show "$1"', living.address), /02:00:00:00:00:01/);
});

for (const via of MAIN_PLUGINS) {
  test(`${via}: both addresses of a dead dual-stack sandbox are freed`, needs("plugins"), async (t) => {
    const ranges = [[rangeOf(1)], [{ subnet: "fd00::/64", rangeStart: "fd00::2", rangeEnd: "fd00::2" }]];
    const network = new TestNetwork(await bootNode(t), { ranges, via });
    const dead = await network.addSandbox("dead");
    await deleteNetns(network.node, dead);
    const heir = await assertFrees(network, dead.address, { direct: true });
    assert.deepEqual(network.leases(), { "10.1.0.2": `${heir.id}\r\neth0`, "fd00::2": `${heir.id}\r\neth0` });
  });
}
