// The podCIDRs in the cluster's Node objects.
import { spanOf, type Cidr } from "../../../core/address.ts";
import { cidrsOverlap, formatSubnet, isSameSubnet, isWithin } from "../../../core/subnets.ts";
import { plural } from "../../../core/text.ts";
import { PLATFORMS } from "../../../host/known-paths.ts";
import { takesNodeSubnets } from "../../../platform/formats/conflist.ts";
import type { ClusterNode } from "../../../platform/formats/node-list.ts";
import { restartFlanneld } from "../../advice.ts";
import type { Facts } from "../../facts/facts.ts";
import { fail, ok, orElse, shellWord, skipped, some, unread, warn, type Finding } from "../../finding.ts";
import type { PodNetwork } from "../../facts/pod-networks.ts";
import { flagSetting, launchesOf } from "../../facts/settings.ts";
import { findThisNode } from "../../facts/this-node.ts";

export const NEW_SUBNET =
  "A podCIDR cannot be edited: drain the node, run `kubectl delete node NAME` and reboot it, so that it joins with a new one.";

const listed = (cidrs: readonly Cidr[]): string => cidrs.map(formatSubnet).join(",");

/** The flags that kube-controller-manager still needs to give out podCIDRs. Undefined when it is not on this node. */
function flagsLacking(facts: Facts): string[] | undefined {
  if (facts.k3s?.launch) return [];
  const launch = launchesOf(facts.root, "kube-controller-manager").values.at(-1);
  const allocates = launch?.words.findLast((word) => /^--?allocate-node-cidrs(=|$)/.test(word));
  return (
    launch &&
    [
      allocates !== undefined && !/=(0|f|false)$/i.test(allocates) ? [] : "--allocate-node-cidrs=true",
      flagSetting(launch, "cluster-cidr").length > 0 ? [] : "--cluster-cidr",
    ].flat()
  );
}

function howToAllocate(facts: Facts, nodes: readonly ClusterNode[], name: string): string {
  const othersHaveOne = nodes.some(({ subnets }) => subnets.length > 0);
  const lacking = flagsLacking(facts) ?? (othersHaveOne ? [] : ["--allocate-node-cidrs=true", "--cluster-cidr"]);
  return lacking.length > 0
    ? `Start kube-controller-manager with ${lacking.join(" and ")}. With kubeadm, also set networking.podSubnet in the ConfigMap kubeadm-config, or the next upgrade drops them.`
    : `kube-controller-manager is set to give them out, and has not. Check that it is running: its log says why, as may \`kubectl describe node ${shellWord(name)}\`. Restarting it makes it try again.`;
}

function withoutSubnet(facts: Facts, nodes: readonly ClusterNode[]): Finding[] {
  const names = nodes.filter(({ subnets }) => subnets.length === 0).map(({ name }) => name);
  if (names.length === 0) return [];
  const given = nodes.flatMap(({ subnets }) => subnets);
  const usedUp = facts.clusterRanges().pods.find(({ value: cluster }) => {
    const size = (cidr: Cidr): bigint => spanOf(cidr).last - spanOf(cidr).first + 1n;
    return given.filter((cidr) => isWithin(cidr, cluster)).reduce((sum, cidr) => sum + size(cidr), 0n) >= size(cluster);
  });
  const fix = usedUp
    ? `The other nodes have all of ${formatSubnet(usedUp.value)}. Delete the Node objects of nodes that are gone, or widen kube-controller-manager's --cluster-cidr and flannel's Network.`
    : howToAllocate(facts, nodes, names[0] ?? "");
  return [fail(`${plural(names.length, "node has", "nodes have")} no spec.podCIDR: ${some(names)}`, fix)];
}

function selfContradicting({ name, podCidr, podCidrs }: ClusterNode): Finding[] {
  const [first] = podCidrs;
  if (!first || (podCidr && isSameSubnet(podCidr, first))) return [];
  const single = podCidr ? `the podCIDR ${formatSubnet(podCidr)}` : "no podCIDR";
  return [fail(`node ${name} has ${single}, but its podCIDRs are ${listed(podCidrs)}`, NEW_SUBNET)];
}

function overlapping(nodes: readonly ClusterNode[]): Finding[] {
  const sorted = nodes
    .flatMap(({ name, subnets }) => subnets.map((cidr) => ({ name, cidr, ...spanOf(cidr) })))
    .sort(
      (one, other) => one.family - other.family || Number(one.first - other.first) || Number(other.last - one.last),
    );
  // Subnets nest or are apart, so in this order each is compared with the widest one that is still open.
  let open: (typeof sorted)[number] | undefined;
  return sorted.flatMap((next) => {
    if (!open || !cidrsOverlap(open.cidr, next.cidr)) open = next;
    if (open.name === next.name) return [];
    const pair = [open, next].map(({ name, cidr }) => `${name} (${formatSubnet(cidr)})`).join(" and ");
    return [fail(`the podCIDRs of nodes ${pair} overlap`, `Give one of them another. ${NEW_SUBNET}`)];
  });
}

function outsideCluster(facts: Facts, nodes: readonly ClusterNode[]): Finding[] {
  const clusters = facts.clusterRanges().pods.map(({ value }) => value);
  const isOutside = (cidr: Cidr): boolean =>
    clusters.some(({ address }) => address.family === cidr.address.family) &&
    !clusters.some((cluster) => isWithin(cidr, cluster));
  const strays = nodes.flatMap(({ name, subnets }) =>
    subnets.filter(isOutside).map((cidr) => `${name} (${formatSubnet(cidr)})`),
  );
  if (strays.length === 0) return [];
  return [fail(`these nodes' podCIDRs are outside the cluster's ${listed(clusters)}: ${some(strays)}`, NEW_SUBNET)];
}

const lacksFamilyOf = (cidrs: readonly Cidr[]) => (wanted: Cidr) =>
  !cidrs.some(({ address }) => address.family === wanted.address.family);

/** A network that does not take its subnets from the node may have routes of its own, so it gets only a warning. */
function againstRanges(facts: Facts, { name, subnets }: ClusterNode, { flannel, file, config }: PodNetwork): Finding {
  const own = flannel?.env?.subnets ?? config?.rangeSets.flat().map(({ subnet }) => subnet) ?? [];
  const source = flannel?.file ?? file ?? "";
  const subject = `node ${name} has the podCIDR ${listed(subnets)}`;
  const report = flannel ? fail : warn;
  const clusters = facts.clusterRanges().pods.map(({ value }) => value);
  const unserved = clusters.filter(lacksFamilyOf(subnets));
  if (unserved.length > 0) return report(`${subject}, and none from the cluster's ${listed(unserved)}`, NEW_SUBNET);
  const isInside = own.every((cidr) => subnets.some((subnet) => (flannel ? isSameSubnet : isWithin)(cidr, subnet)));
  if (isInside && !subnets.some(lacksFamilyOf(own))) return ok(`${source} agrees with the podCIDR of node ${name}`);
  const fix = flannel
    ? `To have the file written anew, ${restartFlanneld(facts)}. Then run doctor again: the bridge and the pods still have the old subnet.`
    : "Give that network the node's podCIDR, or install the cluster's network in its place. Then recreate the pods.";
  return (isInside ? warn : report)(`${subject}, but ${source} has ${listed(own)}`, fix);
}

async function againstThisNode(facts: Facts): Promise<Finding[]> {
  const network = facts
    .podNetworks()
    .values.find(
      ({ flannel, isRouted, isIdle, config }) => flannel?.env ?? (isRouted && !isIdle && config?.rangeSets.length),
    );
  if (!network) return [];
  const node = await findThisNode(facts);
  if (node) return node.subnets.length === 0 ? [] : [againstRanges(facts, node, network)];
  const message =
    "no node in the list has this node's name or address, so its ranges cannot be compared with its podCIDR";
  return [skipped(message, "Give --node-json a list that has this node.")];
}

export async function checkNodes(facts: Facts, nodes: readonly ClusterNode[]): Promise<Finding[]> {
  const { values: networks } = facts.podNetworks();
  const isMicrok8s = networks.some(({ flannel }) => flannel?.file === PLATFORMS.microk8s.subnetFile);
  const hasOwnSubnets = facts.winners().values.length > 0 && !networks.some(({ plugin }) => takesNodeSubnets(plugin));
  const isAllocating = flagsLacking(facts)?.length === 0;
  if ((isMicrok8s || (hasOwnSubnets && !isAllocating)) && nodes.every(({ subnets }) => subnets.length === 0)) {
    return [ok("no node has a podCIDR, and none needs one: this node's network gets its subnets elsewhere")];
  }
  const faults = [
    ...withoutSubnet(facts, nodes),
    ...nodes.flatMap(selfContradicting),
    ...overlapping(nodes),
    ...outsideCluster(facts, nodes),
  ];
  return [
    ...orElse(faults, ok(`each node has a podCIDR of its own (${plural(nodes.length, "node")})`)),
    ...(await againstThisNode(facts).catch((error: unknown) => unread([error]))),
  ];
}
