import { PLUGIN_FOLDER } from "../testbed/disk.js";
import { idOf } from "../testbed/network.js";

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

export function podEnvironment(command, name) {
  const { id, netns, args } = podNamed(name);
  return {
    CNI_COMMAND: command,
    CNI_CONTAINERID: id,
    CNI_NETNS: netns,
    CNI_IFNAME: "eth0",
    CNI_ARGS: args,
    CNI_PATH: PLUGIN_FOLDER,
  };
}

export const podNames = (prefix, from, to) =>
  Array.from({ length: to - from }, (_, index) => `${prefix}${from + index}`);

export const makeNamespaces = (node, names) =>
  node.sh('for name; do echo "netns add $name"; done | ip -batch -', ...names);
