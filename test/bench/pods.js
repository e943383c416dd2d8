import assert from "node:assert/strict";
import { idOf } from "../testbed/network.js";
import { TestNode } from "../testbed/node.js";

export const EMPTY_SCRIPT = "/var/tmp/empty.js";

/** With the arguments that containerd sends. With no process and no `cri`, its netns alone keeps it alive. */
export function podNamed(name, { cri = false } = {}) {
  const id = idOf(name);
  const pod = `K8S_POD_NAMESPACE=default;K8S_POD_NAME=${name}-7c5ddbdf54-x2x4q;K8S_POD_UID=${idOf(id).slice(0, 36)}`;
  return {
    id,
    netns: `/var/run/netns/${name}`,
    args: `IgnoreUnknown=1;${pod};K8S_POD_INFRA_CONTAINER_ID=${cri ? id : ""}`,
  };
}

export const podNames = (prefix, from, to) =>
  Array.from({ length: to - from }, (_, index) => `${prefix}${from + index}`);

export const makeNamespaces = (node, names) =>
  node.sh('for name; do echo "netns add $name"; done | ip -batch -', ...names);

/** Leases the network's first addresses to pod0 and on, whose namespaces must exist. */
export async function fillTo(network, size) {
  const from = Object.keys(network.leases()).length;
  if (size === 0) return;
  if (from === 0) await network.add(podNamed("pod0"), { ipam: { rangeStart: "10.0.0.2", rangeEnd: "10.0.0.2" } });
  const script = `${import.meta.dirname}/fill.js`;
  await network.node.sh('"$@"', process.execPath, script, network.name, "10.0.0.2", Math.max(from, 1), size);
  // An inventory that met hundreds of namespaces with no lease is left open, and later ADDs would skip their quick look.
  if (from === 0) await network.node.command("sweep");
  assert.equal(Object.keys(network.leases()).length, size);
}

export async function onNode(measure, options) {
  const node = await new TestNode(options).boot();
  node.write(EMPTY_SCRIPT, "");
  return measure(node).finally(() => node.destroy());
}
