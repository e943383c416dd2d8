// The signs that an address may still answer.
import { contains, parseAddress, parseCidr, spanOf } from "../core/address.ts";
import { problemSign, unseen, yes, type Sign } from "./evidence.ts";
import { addedAt, presentInode, type ObservedLease } from "./node-view.ts";
import type { CachedSandbox, Link, UntracedVeth } from "./observations.ts";
import { mayReachNetwork } from "./reach.ts";
import type { ViewIndex } from "./view-index.ts";

/** The node's own links. Its veths can be looked up by their name, a route to them, and the netns that they lead to. */
export interface LinkIndex {
  readonly gateways: readonly Link[];
  readonly untraced: readonly UntracedVeth[];
  readonly byName: ReadonlyMap<string, Link>;
  readonly byRoute: ReadonlyMap<string, Link>;
  readonly byNetns: ReadonlyMap<number | undefined, readonly Link[]>;
  /** The namespaces that are some lease's, and at their paths. */
  readonly sandboxes: ReadonlySet<number>;
}

export function indexLinks(
  links: readonly Link[],
  untraced: readonly UntracedVeth[],
  leases: readonly ObservedLease[],
): LinkIndex {
  const veths = links.filter(({ peerIndex }) => peerIndex !== undefined);
  return {
    gateways: links.filter(({ peerIndex, cidrs }) => peerIndex === undefined && cidrs.length > 0),
    untraced,
    byName: new Map(veths.map((link) => [link.name, link])),
    byRoute: new Map(veths.flatMap((link) => link.routed.map((address) => [address, link] as const))),
    byNetns: Map.groupBy(veths, ({ leadsTo }) => leadsTo),
    sandboxes: new Set(leases.flatMap((lease) => presentInode(lease) ?? [])),
  };
}

/** The links of the node that hold the address's subnet. */
export function gatewayLinksOf(links: readonly Link[], text: string): string[] {
  const address = parseAddress(text);
  const holds = (cidrText: string): boolean => {
    const cidr = parseCidr(cidrText);
    return cidr !== undefined && address !== undefined && contains(spanOf(cidr), address);
  };
  return links.filter((link) => link.peerIndex === undefined && link.cidrs.some(holds)).map(({ name }) => name);
}

type Attached = Pick<ObservedLease, "address" | "wiring">;

/** Undefined when any bridge might serve the address. */
function bridgesOf({ gateways }: LinkIndex, { address, wiring }: Attached): string[] | undefined {
  if (wiring) return wiring.kind === "bridge" ? [wiring.device ?? ""] : [];
  const bridges = gatewayLinksOf(gateways, address);
  return bridges.length > 0 ? bridges : undefined;
}

/** The veths that libcni's cache names. Calico gives each sandbox of a pod the same name, so one may be a successor's. */
export function namedVethsOf(links: LinkIndex, lease: ObservedLease): Link[] {
  const { hostInterfaces = [], addresses = [] } = lease.cache ?? {};
  const isAnothers = ({ leadsTo, routed }: Link): boolean => {
    if (leadsTo !== undefined && links.sandboxes.has(leadsTo)) return leadsTo !== presentInode(lease);
    return routed.length > 0 && !routed.some((address) => addresses.includes(address));
  };
  return hostInterfaces.flatMap((name) => links.byName.get(name) ?? []).filter((link) => !isAnothers(link));
}

/** The host ends of the veths that serve the address. `inode` is the lease's netns, if that still exists. */
export function vethsOf(links: LinkIndex, lease: ObservedLease, inode?: number): Link[] {
  const ports = (inode === undefined ? [] : (links.byNetns.get(inode) ?? [])).filter(
    ({ master }) => master !== undefined && bridgesOf(links, lease)?.includes(master),
  );
  return [...new Set([namedVethsOf(links, lease), links.byRoute.get(lease.address) ?? [], ports].flat())];
}

export const isVethKnown = (cache: CachedSandbox | undefined): boolean => (cache?.hostInterfaces.length ?? 0) > 0;

/** The untraced veths on the bridges that may serve the address. */
export function untracedVethsFor(links: LinkIndex, attached: Attached): UntracedVeth[] {
  if (links.untraced.length === 0) return [];
  const bridges = bridgesOf(links, attached);
  return links.untraced.filter(({ master = "" }) => bridges?.includes(master) ?? true);
}

/** Those that may be the lease's. A veth that was untraced before our own ADD, such as an uplink, is not that ADD's. */
export function untracedVethsOf(links: LinkIndex, lease: ObservedLease): UntracedVeth[] {
  if (isVethKnown(lease.cache)) return [];
  return untracedVethsFor(links, lease).filter(({ since }) => since > (addedAt(lease) ?? -Infinity));
}

/**
 * A missing address proves nothing by itself: gVisor and Kata take it off the interface.
 * `inode` is the lease's own netns, which counts whatever its links.
 */
export function wireSign(index: ViewIndex, lease: ObservedLease, inode: number | undefined): Sign {
  // Other sandboxes with the same address answer for themselves. With no netns on record, any of them may be this one.
  const sharers = lease.record.sandbox ? (index.presentAt.get(lease.address) ?? []) : [];
  const twins = sharers.map(presentInode).filter((other) => other !== presentInode(lease));
  const carrier = index.carriers
    .get(lease.address)
    ?.find((other) => other === inode || (!twins.includes(other) && mayReachNetwork(other, index, lease.wiring)));
  if (carrier === index.hostNetns) return yes("the node itself carries the address");
  if (carrier !== undefined) return yes(`netns net:[${carrier}] carries the address`);
  const veth = vethsOf(index.links, lease, inode).find(({ leadsTo = 0 }) => !twins.includes(leadsTo));
  if (veth) return yes(`its veth ${veth.name} still exists`);
  const mac = lease.cache?.mac;
  const own = index.linksByNetns.get(inode ?? 0)?.find((link) => mac !== undefined && link.mac === mac);
  if (own) return yes(`its interface ${own.name} still exists`);
  const [untraced] = untracedVethsOf(index.links, lease);
  if (index.view.wireProblem !== undefined || !untraced) return problemSign(index.view.wireProblem);
  return unseen(`veth ${untraced.name} leads to a netns that cannot be found, which may hold the address`);
}
