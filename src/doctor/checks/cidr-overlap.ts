// Pod and service CIDRs that hide part of the node's own network, or each other.
import { spanOf, type Cidr, type Span } from "../../core/address.ts";
import { cidrsOverlap, findFreeSubnet, formatSubnet, isSameSubnet, isWithin } from "../../core/subnets.ts";
import type { Facts } from "../facts/facts.ts";
import { fail, ok, skipped, some, unread, warn, type Finding } from "../finding.ts";
import type { Sourced } from "../facts/gathered.ts";
import { readSurroundings, type Neighbour } from "../facts/surroundings.ts";

/** The cluster's DNS is at this offset in the service CIDR, and a node may use it. */
const CLUSTER_DNS_OFFSET = 10n;

interface Claim extends Sourced<Cidr> {
  readonly kind: "pod CIDR" | "service CIDR" | "range";
  /** Their addresses and routes are the claim's own. */
  readonly bridges: readonly (string | undefined)[];
  /** Of a config that nothing uses now. */
  readonly isIdle?: boolean;
}

const describe = ({ kind, value, source }: Claim): string => `the ${kind} ${formatSubnet(value)} (from ${source})`;

function claimsOf(facts: Facts): Claim[] {
  const { pods, services } = facts.clusterRanges();
  const networks = facts.podNetworks().values;
  // Whether flannel's bridge has the right address is for bridge-address to say.
  const clusterBridges = ["cni0", ...networks.filter(({ flannel }) => flannel).map(({ bridge }) => bridge)];
  const ranges = networks
    .filter(({ isRouted }) => isRouted)
    .flatMap(({ config, file, flannel, bridge, isIdle }) =>
      (config?.rangeSets.flat() ?? []).map(({ subnet }): Claim => {
        return { kind: "range", value: subnet, source: flannel?.file ?? file ?? "", bridges: [bridge], isIdle };
      }),
    );
  const isPartOf = (range: Claim, pod: Sourced<Cidr>): boolean => isWithin(range.value, pod.value);
  return [
    ...pods.map((pod): Claim => {
      const bridges = ranges.filter((range) => isPartOf(range, pod)).flatMap((range) => range.bridges);
      return { ...pod, kind: "pod CIDR", bridges: [...clusterBridges, ...bridges] };
    }),
    ...services.map((service): Claim => ({ ...service, kind: "service CIDR", bridges: clusterBridges })),
    ...ranges.filter((range) => !pods.some((pod) => isPartOf(range, pod))),
  ];
}

function isInTheWay(claim: Claim, { cidr, device, route, isResolver }: Neighbour): boolean {
  if (!cidrsOverlap(claim.value, cidr) || (device !== undefined && claim.bridges.includes(device))) return false;
  // A blackhole around a range only keeps its stray packets off the LAN.
  if (route && route.type !== "unicast" && isWithin(claim.value, cidr)) return false;
  const isClusterDns = cidr.address.value === spanOf(claim.value).first + CLUSTER_DNS_OFFSET;
  return !(isResolver && claim.kind === "service CIDR" && isClusterDns);
}

/** Why the overlap may do no harm. */
function excuseFor(
  claim: Claim,
  { route, cidr, isDoubtful, isResolver }: Neighbour,
  hasCluster: boolean,
): string | undefined {
  if (claim.isIdle) return "This does no harm while nothing uses that network.";
  if (isDoubtful) {
    return "This does no harm if that route leads to other nodes' pods: --node-json settles it for a node's subnet.";
  }
  if (isResolver && hasCluster && claim.kind === "service CIDR") {
    return "This does no harm if that resolver is one of the cluster's Services.";
  }
  // The cluster's narrower routes win over a wider one, so only hosts that may not exist are hidden.
  const isWider =
    route?.table === "main" &&
    isWithin(claim.value, cidr) &&
    (claim.kind === "service CIDR" || !isSameSubnet(claim.value, cidr));
  return isWider ? "This does no harm unless a host behind that route has such an address." : undefined;
}

function howToMove({ kind, source }: Claim, free: Cidr | undefined): string {
  const choice = free
    ? `such as ${formatSubnet(free)}, which overlaps nothing that this node can see`
    : "though this node's routes leave no private one free";
  if (source.startsWith("--") && !source.includes(" ")) return `Choose another ${kind}, ${choice}.`;
  const after = {
    "pod CIDR": "Then each node must get a new subnet (delete its Node object and let it join again) and be rebooted.",
    "service CIDR": "Services keep their addresses, so each must be made again; a new cluster is often less work.",
    range: "Then recreate its sandboxes.",
  }[kind];
  return `Change the ${kind} to another, ${choice}. ${after}`;
}

export async function checkCidrOverlap(facts: Facts): Promise<Finding[]> {
  const claims = claimsOf(facts);
  const { pods, services, podsInUse, errors } = facts.clusterRanges();
  const problems = unread(errors, "warn");
  if (claims.length === 0) {
    const needs = "Give them with --pod-cidr and --service-cidr.";
    return [skipped("the cluster's pod and service CIDRs are not known on this node", needs), ...problems];
  }
  const surroundings = await readSurroundings(facts);
  const taken: Span[] = [
    ...surroundings.values.map(({ cidr }) => spanOf(cidr)),
    ...claims.map(({ value }) => spanOf(value)),
    ...(facts.given.lbRange ?? []),
  ];

  const hasCluster = facts.podNetworks().values.length + podsInUse.length > 0;
  const findings = claims.map((claim, index): Finding => {
    const neighbours = surroundings.values.filter((neighbour) => isInTheWay(claim, neighbour));
    const rivals = claims
      .slice(0, index)
      .filter(({ kind, value }) => kind !== claim.kind && cidrsOverlap(value, claim.value));
    if (neighbours.length + rivals.length === 0) {
      return ok(`${describe(claim)} overlaps none of the node's addresses, routes, gateways and resolvers`);
    }
    const free = findFreeSubnet(claim.value, taken);
    if (free) taken.push(spanOf(free));
    const evidence = new Set([...rivals.map(describe), ...neighbours.map(({ description }) => description)]);
    const message = `${describe(claim)} overlaps ${some([...evidence])}`;
    const fix = howToMove(claim, free);
    const excuses = neighbours.map((neighbour) => excuseFor(claim, neighbour, hasCluster));
    if ((rivals.length > 0 && !claim.isIdle) || excuses.includes(undefined)) return fail(message, fix);
    return warn(message, [...new Set(excuses), fix].join(" "));
  });

  const isCluster = pods.length + services.length > 0;
  if (isCluster && pods.length === 0) findings.push(skipped("the pod CIDR is not known", "Give it with --pod-cidr."));
  if (isCluster && services.length === 0) {
    findings.push(skipped("the service CIDR is not known", "Give it with --service-cidr."));
  }
  return [...findings, ...problems, ...unread(surroundings.errors)];
}
