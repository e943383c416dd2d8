// A node with no subnet for its pods, or with the wrong one.
import type { Cidr } from "../../core/address.ts";
import { messageOf } from "../../core/errors.ts";
import { formatSubnet, isWithin } from "../../core/subnets.ts";
import { plural } from "../../core/text.ts";
import { isAbsence } from "../../host/files.ts";
import { PLATFORMS } from "../../host/known-paths.ts";
import { hasBridgeNetfilter } from "../../platform/node-network.ts";
import { restartFlanneld } from "../advice.ts";
import type { Facts } from "../facts/facts.ts";
import { fail, isDenied, ok, orElse, skipped, some, unread, type Finding } from "../finding.ts";
import { distinct, fromFlag, type Sourced } from "../facts/gathered.ts";
import { describeLease, isLeasedFrom, type Inspection } from "../facts/inspection.ts";
import type { PodNetwork } from "../facts/pod-networks.ts";
import { checkNodes, NEW_SUBNET } from "./pod-cidr/nodes.ts";

type Flannel = NonNullable<PodNetwork["flannel"]>;

function whyNoSubnet(facts: Facts, { file }: Flannel): string {
  const log =
    file === PLATFORMS.microk8s.subnetFile
      ? "`journalctl -u snap.microk8s.daemon-flanneld` says why."
      : `its log says why. It needs the node's spec.podCIDR${facts.given.nodes ? "" : ", which --node-json checks"}.`;
  return `flanneld writes the file as it starts, so ${restartFlanneld(facts)}. If it does not, ${log}`;
}

function obstaclesToFlanneld(facts: Facts): string[] {
  const forModule =
    "The kernel module br_netfilter is not loaded, and newer releases of flanneld stop without it. Run `modprobe br_netfilter`, and name it in /etc/modules-load.d.";
  const forConfig = facts.clusterRanges().netConfs.errors.map((error) => `Correct this first: ${messageOf(error)}.`);
  return [...forConfig, ...(hasBridgeNetfilter() ? [] : [forModule])];
}

function judgeSubnet(file: string, subnet: Cidr, clusters: readonly Sourced<Cidr>[]): Finding {
  const subject = `this node's subnet ${formatSubnet(subnet)} (from ${file})`;
  const describe = ({ value, source }: Sourced<Cidr>): string =>
    `the cluster's ${formatSubnet(value)} (from ${source})`;
  const ofFamily = clusters.filter(({ value }) => value.address.family === subnet.address.family);
  const whole = ofFamily.find(({ value }) => isWithin(value, subnet));
  if (whole) {
    return fail(
      `${subject} takes up all of ${describe(whole)}, which leaves nothing for other nodes`,
      `Make the cluster's CIDR larger than a node's, such as a /16 of /24s (kube-controller-manager's --cluster-cidr and --node-cidr-mask-size, and flannel's Network). ${NEW_SUBNET}`,
    );
  }
  // One source can list several CIDRs, and the subnet has to be in one of each source's.
  const isInside = (source: string): boolean =>
    ofFamily.some((cluster) => cluster.source === source && isWithin(subnet, cluster.value));
  const missed = distinct(
    ofFamily.filter(({ source }) => !isInside(source)),
    formatSubnet,
  );
  if (missed.length > 0) {
    return fail(
      `${subject} is outside ${some(missed.map(describe))}`,
      `Give flannel's Network and kube-controller-manager's --cluster-cidr the same value. If they agree, the node needs a new subnet. ${NEW_SUBNET}`,
    );
  }
  const home = ofFamily.find(({ value }) => isWithin(subnet, value));
  if (home) return ok(`${subject} is inside the cluster's ${formatSubnet(home.value)}`);
  return skipped(`${subject} has no cluster CIDR to be compared with`, "Give it with --pod-cidr.");
}

function judgeFlannel(facts: Facts, flannel: Flannel): Finding[] {
  const { file, env, error } = flannel;
  if (isDenied(error)) return unread([error]);
  if (isAbsence(error)) {
    const fix = [...obstaclesToFlanneld(facts), whyNoSubnet(facts, flannel)].join(" ");
    return [fail(`this node has no subnet: ${file} does not exist`, fix)];
  }
  if (!env) {
    const message = `flannel refuses its subnet file, so no pod can start: ${messageOf(error)}`;
    return [fail(message, whyNoSubnet(facts, flannel))];
  }
  const clusters = [...fromFlag("--pod-cidr", facts.given.podCidr), ...facts.clusterRanges().podsInUse];
  const families = new Set(env.networks.map(({ address }) => address.family));
  const lacking = [...families].filter((family) => !env.subnets.some(({ address }) => address.family === family));
  return [
    ...lacking.map((family) => {
      const key = family === 4 ? "FLANNEL_SUBNET" : "FLANNEL_IPV6_SUBNET";
      return fail(`this node has no IPv${family} subnet: ${file} has no ${key}`, whyNoSubnet(facts, flannel));
    }),
    ...env.subnets.map((subnet) => judgeSubnet(file, subnet, clusters)),
  ];
}

function strandedLeases({ session: { network }, held }: Inspection): Finding[] {
  const subnets = network.rangeSets.flat().map(({ subnet }) => subnet);
  const stranded = held.filter((each) => each.verdict.state === "alive" && !isLeasedFrom(subnets, each));
  if (subnets.length === 0 || stranded.length === 0) return [];
  const current = some([...new Set(subnets.map(formatSubnet))]);
  return [
    fail(
      `${network.name} has ${plural(stranded.length, "living lease")} outside its current subnet ${current}: ${some(stranded.map(describeLease))}`,
      "Other nodes no longer route those addresses here. Delete the pods (`kubectl delete pod`), so that they start again in the current subnet.",
    ),
  ];
}

export async function checkPodCidr(facts: Facts): Promise<Finding[]> {
  const networks = facts.podNetworks();
  const flannels = networks.values.flatMap(({ flannel }) => flannel ?? []);
  const findings = [
    ...flannels.flatMap((flannel) => judgeFlannel(facts, flannel)),
    ...(await facts.inspections()).values.flatMap(strandedLeases),
    ...unread(networks.errors),
  ];
  const { nodes } = facts.given;
  if (nodes) return [...findings, ...(await checkNodes(facts, nodes))];
  const needs = "Give the output of `kubectl get nodes -o json` with --node-json.";
  return orElse(findings, skipped("this node has no flannel config and no subnet.env", needs));
}
