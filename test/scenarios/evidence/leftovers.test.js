// A reclaim removes what DEL would have, and leaves nothing that can hurt the address's next owner.
import assert from "node:assert/strict";
import { test } from "node:test";
import { writeFlannelConfig } from "../../testbed/containerd.js";
import { needs } from "../../testbed/needs.js";
import { CACHE_FOLDER, deleteNetns, makeSandbox, rangeOf } from "../../testbed/network.js";
import {
  addThroughChain,
  BANDWIDTH,
  delThroughChain,
  FIREWALL,
  hostPortTargets,
  PORTMAP,
  portMappings,
} from "../stage/chain.js";
import { bootNetwork, leased } from "../stage/node.js";

const options = needs("root", "plugins", "flannel", "tools");
const SAVED_CONFIGS = "/var/lib/cni/flannel";

const firewallRules = async (node) =>
  (await node.sh("iptables -S CNI-FORWARD")).split("\n").filter((rule) => /10\.1\./.test(rule));

for (const when of ["in the same boot", "after a reboot"]) {
  test(`${when}, the old sandbox's late DEL spares the next owner's firewall rules`, options, async (t) => {
    const network = await bootNetwork(t, { ...rangeOf(1), via: "ptp" });
    const { node } = network;
    const chained = { chain: [FIREWALL], cacheFolder: "/var/lib/cni/multus/results" };
    const old = await addThroughChain(network, "old", chained);
    await (when === "after a reboot" ? node.reboot() : deleteNetns(node, old));
    const heir = await addThroughChain(network, "heir", chained);
    const rules = await firewallRules(node);
    assert.equal(rules.length, 2);

    await delThroughChain(network, { ...old, netns: "" }, chained);
    assert.deepEqual(await firewallRules(node), rules);
    assert.deepEqual(network.leases(), { [old.address]: `${heir.id}\r\neth0` });
  });
}

async function bootFlannel(t) {
  const network = await bootNetwork(t, { name: "cbr0", cniVersion: "0.4.0", via: "flannel" });
  writeFlannelConfig(network.node);
  return network;
}

test("a reclaim takes the cache entry, flannel's config, the ifb device and all rules along", options, async (t) => {
  const network = await bootFlannel(t);
  const { node } = network;
  const bandwidth = { egressRate: 5_000_000, egressBurst: 500_000 };
  const add = (name, port) =>
    addThroughChain(network, name, {
      chain: [PORTMAP, FIREWALL, BANDWIDTH],
      capabilityArgs: { portMappings: portMappings(port), bandwidth },
    });
  const belongings = async () => ({
    leases: leased(network),
    cache: node.list(CACHE_FOLDER),
    saved: node.list(SAVED_CONFIGS),
    links: JSON.parse(await node.sh("ip -j link")).map(({ ifname }) => ifname),
    hostPorts: await hostPortTargets(node),
    firewall: await firewallRules(node),
  });
  await add("living", 5300);
  const before = await belongings();
  const dead = await add("dead", 5301);
  for (const [what, items] of Object.entries(await belongings())) assert.ok(items.length > before[what].length, what);

  await deleteNetns(node, dead);
  await node.command("sweep");
  assert.deepEqual(await belongings(), before);
});

test("after a reboot the files go too, but not those of an ID that was added again", options, async (t) => {
  const network = await bootFlannel(t);
  const { node } = network;
  await network.addSandbox("gone", { cached: true });
  const { id } = await network.addSandbox("back", { cached: true });
  await node.reboot();
  writeFlannelConfig(node);

  const address = await network.add(await makeSandbox(node, "back"), { cached: true });
  await node.command("sweep");
  assert.deepEqual(leased(network), [address]);
  assert.deepEqual(node.list(SAVED_CONFIGS), [id]);
  assert.deepEqual(node.list(CACHE_FOLDER), [`cbr0-${id}-eth0`]);
});
