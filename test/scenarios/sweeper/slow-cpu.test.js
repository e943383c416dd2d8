// A slow node gets the same answers as a fast one.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { needs } from "../../testbed/needs.js";
import { addressOwners, deleteNetns, idOf, makeSandbox, rangeOf, TestNetwork } from "../../testbed/network.js";
import { bootNode } from "../../testbed/node.js";
import { STAND_IN_SOCKET, startStandInRuntime } from "../../testbed/stand-in-runtime.js";
import { leased, startPod } from "../stage/node.js";

const FAST = { isFast: true, cached: true };
const namesOf = (prefix, count) => Array.from({ length: count }, (_, index) => `${prefix}${index}`);
const bootSlowNetwork = async (t, cpuShare, config) => new TestNetwork(await bootNode(t, { cpuShare }), config);

async function addInTurn(network, names, options) {
  const pods = [];
  for (const name of names) pods.push(await network.addSandbox(name, options));
  return pods;
}

describe("on a slow CPU", { ...needs("plugins", "slow-cpu"), concurrency: 3 }, () => {
  test("a crowd on an empty range starts, however short lockTimeout is", async (t) => {
    const network = await bootSlowNetwork(t, 0.15, { ...rangeOf(200), via: "bridge", lockTimeout: 3 });
    const pods = await Promise.all(namesOf("pod", 30).map((name) => startPod(network, name, { direct: true })));
    assert.equal(new Set(pods.map(({ address }) => address)).size, 30);
  });

  test("one ADD takes back 240 leaks, though it does not wait for that", async (t) => {
    const network = await bootSlowNetwork(t, 0.1, { ...rangeOf(250), via: "bridge" });
    namesOf("dead", 240).forEach((name, index) => {
      const [id, address] = [idOf(name), `10.1.0.${index + 2}`];
      network.node.write(`${network.folder}/${address}`, `${id}\r\neth0`);
      const interfaces = [{ name: `veth${index}` }, { name: "eth0", sandbox: `/run/netns/${name}` }];
      network.writeCache({ id }, { interfaces, ips: [{ address: `${address}/24` }] });
    });
    const { address } = await startPod(network, "first");
    assert.deepEqual(leased(network), [address]);
  });

  test("a crowd on a range that a reboot left full starts", async (t) => {
    const network = await bootSlowNetwork(t, 0.15, { ...rangeOf(12), via: "bridge" });
    await addInTurn(network, namesOf("old", 12), FAST);
    await network.node.reboot();
    await Promise.all(namesOf("new", 12).map((name) => startPod(network, name)));
    assert.equal(Object.keys(await addressOwners(network.node)).length, 12);
  });

  test("after rm -rf a crowd gets no running pod's address", async (t) => {
    const network = await bootSlowNetwork(t, 0.15, { ...rangeOf(20), via: "bridge" });
    await addInTurn(network, namesOf("old", 6), FAST);
    await network.node.sh("rm -r /var/lib/cni/networks");
    await Promise.all(namesOf("new", 6).map((name) => startPod(network, name)));
    assert.equal(Object.keys(await addressOwners(network.node)).length, 12);
  });

  test("sticky pods get their addresses back from ghosts and from the dead", async (t) => {
    const network = await bootSlowNetwork(t, 0.2, {
      ...rangeOf(50),
      via: "bridge",
      sticky: true,
      runtimeEndpoint: STAND_IN_SOCKET,
    });
    const { node } = network;
    const caller = await startStandInRuntime(node);
    const old = await addInTurn(network, namesOf("db", 8), { ...FAST, cri: true, caller });
    await caller.kill();
    for (const pod of old.slice(4)) await deleteNetns(node, pod);
    await startStandInRuntime(node);
    const addAgain = async ({ name, id: oldId, args }) => {
      const sandbox = await makeSandbox(node, `${name}-again`);
      return network.add({ ...sandbox, args: args.replace(oldId, sandbox.id) });
    };
    assert.deepEqual(
      await Promise.all(old.map(addAgain)),
      old.map(({ address }) => address),
    );
  });
});
