// The addresses that a node must be able to reach, apart from the cluster's own interfaces and routes.
import { formatAddress, formatCidr, isSameAddress, parseAddress, type Address, type Cidr } from "../../core/address.ts";
import { linesOf } from "../../platform/formats/edited-file.ts";
import type { Range } from "../../core/ranges.ts";
import { parseResolvConf } from "../../core/resolv-conf.ts";
import { cidrsOverlap, formatSubnet, hostCidr, isHostCidr, isSameSubnet, isWithin } from "../../core/subnets.ts";
import { readNodeFile } from "../../platform/conflists.ts";
import { unlessAbsent } from "../../host/files.ts";
import { readRules, type NodeNetwork, type Route, type Rule } from "../../platform/node-network.ts";
import type { Interface } from "../../host/net/interfaces.ts";
import { some } from "../finding.ts";
import type { Facts } from "./facts.ts";
import { attemptEach, known, type Gathered } from "./gathered.ts";

/** flannel's, kube-proxy's, the DNS cache's, the ptp plugin's, and those of the CNIs that flannel is most often swapped for. */
const CLUSTER_DEVICE =
  /^(flannel[.\d-].*|kube-(ipvs0|bridge|dummy-if)|nodelocaldns|veth[0-9a-f]{8}|cali[0-9a-f]{11}|tunl0|vxlan(-v6)?\.calico|wireguard\.cali|knet[0-9a-f]{8}|cilium_\w+|lxc[0-9a-f]{12})$/;

/** With systemd-resolved the first names only its stub. */
const RESOLVER_FILES = ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"];

export interface Neighbour {
  readonly cidr: Cidr;
  readonly description: string;
  readonly device?: string | undefined;
  readonly route?: Route;
  readonly isResolver?: true;
  /** The route may lead to other nodes' pods, or may not. */
  readonly isDoubtful?: boolean;
}

/** VPNs cover everything with a few huge routes, which mean no more than a default route does. */
const isCatchAll = ({ destination }: Route): boolean => destination.prefix < 8;

export const isClusterDevice = (name: string | undefined): boolean => CLUSTER_DEVICE.test(name ?? "");

export const holderOf = ({ interfaces }: NodeNetwork, wanted: Address): Interface | undefined =>
  interfaces.find(({ addresses }) => addresses.some(({ address }) => isSameAddress(address, wanted)));

const globalAddresses = ({ addresses }: Interface): string[] =>
  addresses.filter(({ isGlobal }) => isGlobal).map(({ address }) => formatAddress(address));

/** The interfaces that could carry the cluster's traffic, the default route's first. */
export function uplinksOf({ interfaces, routes }: NodeNetwork): Interface[] {
  const isDefault = ({ name }: Interface): number =>
    Number(
      routes.some(({ destination, device, table }) => destination.prefix === 0 && device === name && table === "main"),
    );
  return interfaces
    .filter((each) => globalAddresses(each).length > 0 && !/^(flannel|cni\d|kube-)/.test(each.name))
    .sort((one, other) => isDefault(other) - isDefault(one));
}

export function describeAddresses(network: NodeNetwork): string {
  const described = uplinksOf(network).map((each) => `${each.name} (${some(globalAddresses(each))})`);
  return described.length > 0 ? `the node has ${some(described)}` : "no interface of the node has an address";
}

const ownRanges = ({ podNetworks }: Facts): Range[] =>
  podNetworks().values.flatMap(({ isIdle, config }) => (isIdle ? [] : (config?.rangeSets.flat() ?? [])));

/** Routes that a person, the kernel or the LAN's router made. Any other protocol is a routing daemon's. */
const PLAIN_PROTOCOLS = ["boot", "static", "kernel", "dhcp", "ra"];

/** Nothing marks a route to another node's pods, whether flannel, WireGuard, BGP or kindnet made it. Its shape tells. */
function podRouteTest(facts: Facts, { interfaces, routes }: NodeNetwork): (route: Route) => "yes" | "no" | "maybe" {
  const { pods, podsInUse, netConfs } = facts.clusterRanges();
  const onlyTunnels = netConfs.values.length > 0 && netConfs.values.every(({ value }) => value.onlyTunnels);
  const ownSubnets = ownRanges(facts).map(({ subnet }) => subnet);
  const clusters = [...podsInUse, ...pods.filter(({ value }) => ownSubnets.some((own) => isWithin(own, value)))];
  const routers = routes.filter(isCatchAll).flatMap(({ gateway }) => gateway ?? []);
  const nodeSubnets = new Set(facts.given.nodes?.flatMap(({ subnets }) => subnets.map(formatSubnet)));
  const meshes = interfaces.filter(({ name, kind }) => kind === "wireguard" || /^(wg|tailscale)/.test(name));

  return ({ destination, gateway, type, protocol, device }) => {
    const cluster = clusters.find(({ value }) => isWithin(destination, value))?.value;
    // Such a route takes this node's own pods away from their bridge, or competes with it.
    if (type === "unicast" && ownSubnets.some((own) => isWithin(destination, own))) return "no";
    if (nodeSubnets.has(formatSubnet(destination))) return "yes";
    if (!cluster) return "no";
    if (type !== "unicast" || !PLAIN_PROTOCOLS.includes(protocol)) return "yes";
    const isMesh = meshes.some(({ name }) => name === device);
    const usualPrefix = destination.address.family === 4 ? 24 : 64;
    const nodePrefix = ownSubnets.find((own) => isWithin(own, cluster))?.prefix ?? usualPrefix;
    if (destination.prefix !== nodePrefix) return isMesh || destination.prefix === cluster.prefix ? "maybe" : "no";
    const isViaRouter = gateway && routers.some((router) => isSameAddress(router, gateway));
    return !isMesh && (onlyTunnels || isViaRouter) ? "maybe" : "yes";
  };
}

/** A table other than main counts only when a rule sends all traffic to it, or that of the pods. */
function isConsulted({ table }: Route, rules: readonly Rule[], podCidrs: readonly Cidr[]): boolean {
  const takesPods = ({ from }: Rule): boolean => !from || podCidrs.some((cidr) => cidrsOverlap(cidr, from));
  return table === "main" || rules.some((rule) => rule.table === table && !rule.isSelective && takesPods(rule));
}

function describeRoute({ destination, type, gateway, device, table }: Route): string {
  const words = [
    type === "unicast" ? [] : type,
    destination.prefix === 0 ? "default" : formatSubnet(destination),
    gateway ? `via ${formatAddress(gateway)}` : [],
    device === undefined ? [] : `dev ${device}`,
    table === "main" ? [] : `table ${table}`,
  ];
  return words.flat().join(" ");
}

async function fromRoutes(facts: Facts, network: NodeNetwork): Promise<Neighbour[]> {
  const { interfaces, routes } = network;
  const leadsToPods = podRouteTest(facts, network);
  const podCidrs = facts.clusterRanges().pods.map(({ value }) => value);
  // A kernel without policy routing has no rules to list, and no other tables.
  const rulesOf = async (family: Address["family"]): Promise<Rule[]> =>
    routes.some(({ table, destination }) => !["main", "local"].includes(table) && destination.address.family === family)
      ? readRules(family)
      : [];
  const rules = { 4: await rulesOf(4), 6: await rulesOf(6) };
  const isOnLink = ({ destination, device, gateway }: Route): boolean =>
    !gateway &&
    interfaces.some(
      ({ name, addresses }) => name === device && addresses.some((own) => isSameSubnet(own, destination)),
    );
  const foreign = routes.filter(
    (route) =>
      ["unicast", "blackhole", "unreachable", "prohibit"].includes(route.type) &&
      !isClusterDevice(route.device) &&
      isConsulted(route, rules[route.destination.address.family], podCidrs) &&
      leadsToPods(route) !== "yes",
  );
  const gateways = new Map<string, Neighbour>();
  for (const { gateway, device } of foreign) {
    const text = gateway && formatAddress(gateway);
    if (gateway && text) gateways.set(text, { cidr: hostCidr(gateway), description: `the gateway ${text}`, device });
  }
  const destinations = foreign
    .filter((route) => !isCatchAll(route) && !isOnLink(route))
    .map((route) => ({
      cidr: route.destination,
      description: `the route ${describeRoute(route)}`,
      device: route.device,
      route,
      isDoubtful: leadsToPods(route) === "maybe",
    }));
  return [...gateways.values(), ...destinations];
}

function fromInterfaces(interfaces: readonly Interface[], ranges: readonly Range[]): Neighbour[] {
  // A tunnel to the other nodes takes an address of this node's subnet that no pod gets, as flannel's does.
  const isTunnelEnd = (cidr: Cidr): boolean =>
    isHostCidr(cidr) &&
    ranges.some(({ subnet, gateway }) => [subnet.address, gateway].some((own) => isSameAddress(own, cidr.address)));
  return interfaces
    .filter(({ name }) => !isClusterDevice(name))
    .flatMap(({ name, addresses }) =>
      addresses
        .filter((cidr) => !isTunnelEnd(cidr))
        .map((cidr) => ({ cidr, description: `the address ${formatCidr(cidr)} of ${name}`, device: name })),
    );
}

function fromResolvers(root: string): Gathered<Neighbour> {
  return attemptEach(known(RESOLVER_FILES), (file) => {
    const text = linesOf(unlessAbsent(() => readNodeFile(root, file)) ?? "").join("\n");
    return (parseResolvConf(text).nameservers ?? []).flatMap((written) => {
      const address = parseAddress(written.replace(/%.*/, ""));
      return address
        ? [{ cidr: hostCidr(address), description: `the resolver ${written} in ${file}`, isResolver: true }]
        : [];
    });
  });
}

function fromOtherNodes({ given: { nodeIp = [], nodes = [] } }: Facts, network: NodeNetwork): Neighbour[] {
  const named = (address: Address, of: string): Neighbour | [] =>
    holderOf(network, address)
      ? []
      : { cidr: hostCidr(address), description: `the address ${formatAddress(address)} ${of}` };
  return [
    ...nodeIp.flatMap((address) => named(address, "given as --node-ip")),
    ...nodes.flatMap(({ name, addresses }) => addresses.flatMap((each) => named(each, `of node ${name}`))),
  ];
}

export async function readSurroundings(facts: Facts): Promise<Gathered<Neighbour>> {
  const network = await facts.nodeNetwork();
  const resolvers = fromResolvers(facts.root);
  const values = [
    ...fromInterfaces(network.interfaces, ownRanges(facts)),
    ...resolvers.values,
    ...(await fromRoutes(facts, network)),
    ...fromOtherNodes(facts, network),
  ];
  return { values, errors: resolvers.errors };
}
