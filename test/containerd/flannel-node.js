import assert from "node:assert/strict";
import { Containerd, writeFlannelConfig } from "../testbed/containerd.js";
import { CONTAINERD, IS_SOAK, needs } from "../testbed/needs.js";
import { addressOwners, TestNetwork } from "../testbed/network.js";
import { bootNode } from "../testbed/node.js";

export const OURS = { type: "host-local-gc" };
export const CONTAINERD_PARTS = IS_SOAK ? ["containerd", "containerd-1.7", "containerd-2"] : ["containerd"];

export const needsContainerd = (part) => needs(...CONTAINERD, part);

/** A node that runs containerd on flannel. `network` is for reading its leases. */
export async function flannelNode(t, part, config) {
  const node = await bootNode(t, { containers: true });
  writeFlannelConfig(node, config);
  const containerd = await new Containerd(node, { part }).start();
  return { node, containerd, network: new TestNetwork(node, { name: "cbr0" }) };
}

/** In parallel, as the kubelet starts them. Resolves when the sweeps that they started have ended too. */
export async function runPods(containerd, names) {
  const pods = await Promise.all(names.map((name) => containerd.runPod(name)));
  await containerd.node.awaitSweepers();
  return pods;
}

export async function answersPing(node, address) {
  return (await node.run("busybox", ["ping", "-c", "1", "-W", "3", address])).status === 0;
}

/** Each pod's netns has its address, no other netns has one, and each address answers. */
export async function assertSoleOwners(node, pods) {
  const expected = Object.fromEntries(pods.map(({ address, netns }) => [address, [netns.split("/").at(-1)]]));
  assert.deepEqual(await addressOwners(node), expected);
  for (const { address } of pods) assert.ok(await answersPing(node, address), `${address} answers at once`);
}
