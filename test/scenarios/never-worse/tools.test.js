// With a free address in hand, an ADD succeeds whatever is missing, fails or hangs. What hangs here never ends.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { assertFrees, assertKeeps } from "../../testbed/assertions.js";
import { needs } from "../../testbed/needs.js";
import { deleteNetns, rangeOf } from "../../testbed/network.js";
import { until } from "../../testbed/node.js";
import { addThroughChain, delThroughChain, hostPortTargets, withHostPort } from "../stage/chain.js";
import {
  bootNetwork,
  FAILS,
  HANGS,
  HOST_LOCAL,
  leak,
  leased,
  sideBySide,
  startPod,
  toolsFirstOnPath,
  withoutTools,
} from "../stage/node.js";

const BREAKAGES = {
  "is missing": (_, tool) => ({ wrap: withoutTools(tool) }),
  fails: (node, tool) => ({ env: toolsFirstOnPath(node, "/run/broken", { [tool]: FAILS }) }),
  hangs: (node, tool) => ({ env: toolsFirstOnPath(node, "/run/broken", { [tool]: HANGS }) }),
};

/** Long enough that an ADD which waited for it would not return. */
const PATIENT = { ...rangeOf(9), via: "bridge", lockTimeout: 3600 };

const hangingProcesses = (node) => node.sh("grep -lxs sleep /proc/[0-9]*/comm || true");

describe("a broken tool", sideBySide("plugins"), () => {
  for (const tool of ["ip", "nsenter", "flock"]) {
    for (const [how, breakTool] of Object.entries(BREAKAGES)) {
      test(`the first ADD and a later one succeed when ${tool} ${how}`, async (t) => {
        const network = await bootNetwork(t, PATIENT);
        const { node } = network;
        const living = await network.addSandbox("living", HOST_LOCAL);
        await leak(network, "theirs", HOST_LOCAL).then((dead) => network.writeCache(dead, resultOf(dead)));
        const broken = breakTool(node, tool);

        const first = await startPod(network, "first", broken);
        assert.equal(first.address, "10.1.0.4");
        assert.match(network.warnings(), new RegExp(`\\b${tool}\\b`));
        await deleteNetns(node, first);
        const later = await startPod(network, "later", broken);
        assert.equal(later.address, "10.1.0.5");
        await network.del(later, broken);
        assert.deepEqual(leased(network), [living.address, "10.1.0.3", first.address]);
        await until("the tools that hung to be killed", async () => (await hangingProcesses(node)) === "");
      });
    }
  }

  test("ADD and DEL succeed when flock hangs and the side folder is read-only too", async (t) => {
    const network = await bootNetwork(t, PATIENT);
    await network.addSandbox("first");
    await network.node.sh('mount --bind -o ro "$1" "$1"', network.home);
    const broken = BREAKAGES.hangs(network.node, "flock");
    await network.del(await startPod(network, "second", broken), broken);
    assert.deepEqual(leased(network), ["10.1.0.2"]);
  });
});

function resultOf({ netns, address }) {
  return { interfaces: [{ name: "eth0", sandbox: netns }], ips: [{ address: `${address}/24` }] };
}

describe("something that blocks", sideBySide("plugins", "tools"), () => {
  test("a portmap that hangs keeps its own lease, and holds up no other and no pod", async (t) => {
    const network = await bootNetwork(t, { ...PATIENT, ...rangeOf(4) });
    const { node } = network;
    const [withPort, plain] = [
      await addThroughChain(network, "with-port", withHostPort(5300)),
      await network.addSandbox("plain"),
    ];
    await node.sh("mv /opt/tools/iptables /opt/tools/iptables.real");
    toolsFirstOnPath(node, "/opt/tools", { iptables: HANGS });
    for (const sandbox of [withPort, plain]) await deleteNetns(node, sandbox);

    await startPod(network, "next");
    assert.match(network.warnings(), /kept 10\.1\.0\.2 .*portmap did not finish/);
    const second = await startPod(network, "second");
    assert.doesNotMatch(second.log, /portmap/, "it is not tried again by every ADD");
    // Now the range is short, and the other dead lease is enough.
    assert.equal((await startPod(network, "third")).address, plain.address);
    assert.equal(network.leases()[withPort.address], `${withPort.id}\r\neth0`);
    await until("iptables to be killed", async () => (await hangingProcesses(node)) === "");

    await node.sh("mv /opt/tools/iptables.real /opt/tools/iptables");
    await assertFrees(network, withPort.address);
    assert.deepEqual(await hostPortTargets(node), []);
  });

  // A FIFO blocks as a process's files do while it holds its memory lock.
  for (const [file, isReclaimed] of Object.entries({ environ: true, cgroup: false })) {
    test(`a process whose ${file} blocks stops no pod`, async (t) => {
      const network = await bootNetwork(t, { ...PATIENT, ...rangeOf(2) });
      const { node } = network;
      const dead = await leak(network, "dead");
      const stuck = await node.start("sleep", ["infinity"]);
      await node.sh('mkfifo /run/never; mount --bind /run/never "$1"', `/proc/${stuck.pid}/${file}`);

      const next = await startPod(network, "next");
      assert.equal(next.address, "10.1.0.3");
      assert.match(next.log, /(reclaimed|kept) 10\.1\.0\.2 /);
      // Only its cgroup could tie it to a sandbox whose netns is gone.
      if (isReclaimed) assert.equal((await startPod(network, "heir")).address, dead.address);
      else assert.match((await network.verdicts())[dead.address].reason, new RegExp(`process ${stuck.pid} .* blocks`));
    });
  }
});

test("host-local's DEL stands on a node with no tools", needs("plugins"), async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(2), via: "ptp" });
  const bare = { wrap: withoutTools("ip", "nsenter", "flock", "umount") };
  const pods = [
    await addThroughChain(network, "theirs", { ...HOST_LOCAL, chain: [] }),
    await addThroughChain(network, "ours", { ...bare, chain: [] }),
  ];
  // Their namespaces stay for now, as they do until the runtime removes the sandbox.
  for (const pod of pods) await delThroughChain(network, pod, HOST_LOCAL);

  const heirs = [await startPod(network, "a", bare)];
  // Nothing can tell a DEL from a deleted file while the recorded netns is there.
  assert.match((await assertKeeps(network, bare)).details, /its file was deleted, and a tool .* failed/);
  await deleteNetns(network.node, pods[1]);
  heirs.push(await startPod(network, "b", bare));
  assert.deepEqual(network.leases(), Object.fromEntries(heirs.map(({ address, id }) => [address, `${id}\r\neth0`])));
});
