// Which of the cluster's Node objects is this node's.
import os from "node:os";
import { isSameAddress } from "../../core/address.ts";
import { isHostCidr } from "../../core/subnets.ts";
import { unlessAbsent } from "../../host/files.ts";
import { readNodeFile } from "../../platform/conflists.ts";
import type { ClusterNode } from "../../platform/formats/node-list.ts";
import type { Facts } from "./facts.ts";
import { flagSetting, k3sSetting, launchesOf } from "./settings.ts";

/** By name first, because a VIP can put another node's address on this one. */
export async function findThisNode(facts: Facts): Promise<ClusterNode | undefined> {
  const { root, nodes = [] } = facts.given;
  const hostname = root === "/" ? os.hostname() : unlessAbsent(() => readNodeFile(root, "/etc/hostname").trim());
  const overrides = launchesOf(root, "kubelet").values.flatMap((launch) => flagSetting(launch, "hostname-override"));
  const ownName = [...overrides, ...k3sSetting(facts.k3s, "node-name")].at(-1)?.value ?? hostname;
  const named = nodes.find(({ name }) => name === ownName?.toLowerCase());
  if (named) return named;
  const own = (await facts.nodeNetwork()).interfaces.flatMap(({ addresses }) => addresses);
  return own
    .filter(({ isGlobal }) => isGlobal)
    .sort((one, other) => Number(isHostCidr(one)) - Number(isHostCidr(other)))
    .map(({ address }) => nodes.find(({ addresses }) => addresses.some((each) => isSameAddress(each, address))))
    .find(Boolean);
}
