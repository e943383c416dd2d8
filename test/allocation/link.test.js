// What an ADD does on the link: `probe: "always"`, and the neighbour entry of a reused address.
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  addLanHost,
  bootNetwork,
  DUAL_STACK,
  FAILS,
  leased,
  skipDad,
  startPod,
  toolsFirstOnPath,
  traced,
} from "../scenarios/stage/node.js";
import { assertKeeps } from "../testbed/assertions.js";
import { needs } from "../testbed/needs.js";
import { deleteNetns, makeSandbox, rangeOf } from "../testbed/network.js";

const options = needs("plugins", "tools");

async function addQuickly(network, name, how) {
  const sandbox = await makeSandbox(network.node, name);
  await skipDad(network.node, sandbox);
  const { addresses, stdout, stderr } = await network.call("ADD", sandbox, how);
  assert.notDeepEqual(addresses, [], stdout + stderr);
  return { ...sandbox, addresses };
}

for (const [via, bridge] of [["macvlan"], ["bridge", "cni0"]]) {
  test(`${via}: probe "always" skips what answers on a shared LAN, in either family`, options, async (t) => {
    const network = await bootNetwork(t, { ...DUAL_STACK(5), via, probe: "always" });
    const { node } = network;
    await skipDad(node);
    assert.deepEqual((await addQuickly(network, "before")).addresses, ["10.1.0.2", "fd00::2"]);
    // It joins after the first ADD, so no inventory has seen it.
    await addLanHost(node, { bridge, cidrs: ["10.1.0.3/24", "10.1.0.4/24", "10.1.0.6/24", "fd00::3/64"] });

    const { addresses } = await addQuickly(network, "after");
    assert.equal(addresses[0], "10.1.0.5");
    assert.match(addresses[1], /^fd00::[4-6]$/);
    assert.deepEqual(leased(network), ["10.1.0.2", addresses[0], "fd00::2", addresses[1]]);
    assert.match((await assertKeeps(network)).msg, /2 alive, 3 in use with no lease/);
    const request = { ...(await makeSandbox(node, "request")), args: "IgnoreUnknown=1;IP=10.1.0.6" };
    assert.match((await network.call("ADD", request)).error.details, /it answers on the link/);
    assert.ok(await network.add(request, { direct: true, ipam: { probe: "doubt" } }), "the default does not ask");
  });
}

test('probe "always" gives the address, and warns, where the link cannot be asked', options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(9), via: "macvlan", probe: "always" });
  await network.addSandbox("first");
  const { address, log } = await startPod(network, "second", {
    env: toolsFirstOnPath(network.node, "/run/broken", { ip: FAILS }),
  });
  assert.equal(address, "10.1.0.3");
  assert.match(log, /giving 10\.1\.0\.3 without asking the link .*out of order/);
});

const ENDINGS = {
  "a DEL": (network, sandbox) => network.del(sandbox),
  "host-local's DEL": (network, sandbox) => network.del(sandbox, { type: "host-local" }),
  "a reclaim": (network, sandbox) => deleteNetns(network.node, sandbox),
};

test("an address that is reused is reachable at once, in either family", options, async (t) => {
  const network = await bootNetwork(t, { ...DUAL_STACK(1), via: "bridge" });
  const { node } = network;
  await skipDad(node);
  // Whatever the new pod announces is dropped, and the node trusts an entry for an hour: only the plugin can correct it.
  await node.sh(`ip link add cni0 up type bridge; cd /proc/sys/net
    for f in ipv?/neigh/cni0/base_reachable_time_ms; do echo 3600000 >$f; done
    echo 1 >ipv4/conf/cni0/drop_gratuitous_arp; echo 1 >ipv6/conf/cni0/drop_unsolicited_na`);
  const assertReachable = async ({ addresses }, after) => {
    for (const address of addresses) {
      const { status } = await node.run("busybox", ["ping", "-c", "1", "-W", "4", address]);
      assert.equal(status, 0, `${address} answers after ${after}`);
    }
  };
  let owner = await addQuickly(network, "first");
  await assertReachable(owner, "the first ADD");
  for (const [index, [ending, end]] of Object.entries(ENDINGS).entries()) {
    await end(network, owner);
    owner = await addQuickly(network, `heir-${index}`);
    await assertReachable(owner, ending);
  }
});

test("only an address that may have a neighbour entry costs a child process", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(1), via: "bridge" });
  const { node } = network;
  await network.del(await network.addSandbox("first"), { direct: true });
  const sandbox = await makeSandbox(node, "next");
  const childrenOfAdd = async (ipam) => {
    const { children } = await traced(network, "ADD", sandbox, "execve", { ipam });
    await network.del(sandbox, { direct: true });
    return children.map((program) => program.split("/").at(-1));
  };
  await node.sh("ip neigh flush nud all; ip neigh add 10.1.0.20 lladdr 02:00:00:00:00:01 dev cni0 nud stale");
  assert.deepEqual(await childrenOfAdd(), []);
  await node.sh("ip neigh add 10.1.0.2 lladdr 02:00:00:00:00:01 dev cni0 nud stale");
  assert.deepEqual(await childrenOfAdd(), ["ip"]);
  assert.equal(await node.sh("ip -4 neigh"), "10.1.0.20 dev cni0 lladdr 02:00:00:00:00:01 STALE");

  const withIpv6 = { ranges: DUAL_STACK(1).ranges.slice(1) };
  assert.deepEqual(await childrenOfAdd(withIpv6), []);
  assert.deepEqual(await childrenOfAdd(withIpv6), ["ip"], "this time the IPv6 address was freed a moment ago");
});
