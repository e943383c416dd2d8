// Which of the cluster's Node objects is this node's.
import os from "node:os";
import { isSameAddress } from "../../core/address.ts";
import { isHostCidr } from "../../core/subnets.ts";
import { bestEffort } from "../../host/files.ts";
import { readNodeFile } from "../../platform/conflists.ts";
import type { ClusterNode } from "../../platform/formats/node-list.ts";
import { k3sValue } from "../../platform/k3s-config.ts";
import type { Facts } from "./facts.ts";
import { flagSetting, launchesOf } from "./settings.ts";

/** By name first, because a VIP can put another node's address on this one. */
export async function findThisNode(facts: Facts): Promise<ClusterNode | undefined> {
  const { root } = facts;
  const { nodes = [] } = facts.given;
  const hostname = root === "/" ? os.hostname() : bestEffort(() => readNodeFile(root, "/etc/hostname").trim());
  const overrides = launchesOf(root, "kubelet").values.flatMap((launch) => flagSetting(launch, "hostname-override"));
  const ownName = bestEffort(() => k3sValue(facts.k3s(), "node-name")) ?? overrides.at(-1)?.value ?? hostname;
  const named = nodes.find(({ name }) => name === ownName?.toLowerCase());
  if (named) return named;
  const own = (await facts.nodeNetwork()).interfaces.flatMap(({ addresses }) => addresses);
  return own
    .filter(({ isGlobal }) => isGlobal)
    .sort((one, other) => Number(isHostCidr(one)) - Number(isHostCidr(other)))
    .map(({ address }) => nodes.find(({ addresses }) => addresses.some((each) => isSameAddress(each, address))))
    .find(Boolean);
}
