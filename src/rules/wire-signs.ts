// The signs that an address may still answer.
import { contains, parseAddress, parseCidr, spanOf } from "../core/address.ts";
import type { Wiring } from "../core/setup.ts";
import { problemSign, unseen, yes, type Sign } from "./evidence.ts";
import type { CacheEntry, Link, Survey, UntracedVeth } from "./observations.ts";
import { mayReachNetwork } from "./reach.ts";

/** An address, and what is known of how its sandbox was attached. */
export interface Attached {
  readonly address: string;
  readonly cache: CacheEntry | undefined;
  readonly wiring: Wiring | undefined;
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

/** Undefined when any bridge might serve the address. */
export function bridgesOf(links: readonly Link[], { address, wiring }: Omit<Attached, "cache">): string[] | undefined {
  if (wiring) return wiring.kind === "bridge" ? [wiring.device ?? ""] : [];
  const gateways = gatewayLinksOf(links, address);
  return gateways.length > 0 ? gateways : undefined;
}

/** The host ends of the veths that serve the address. `inode` is the lease's netns, if that still exists. */
export function vethsOf(links: readonly Link[], attached: Attached, inode?: number): Link[] {
  const { address, cache } = attached;
  return links.filter((link) => {
    if (link.peerIndex === undefined) return false;
    if (cache?.hostInterfaces.includes(link.name) || link.routed.includes(address)) return true;
    if (inode === undefined || link.leadsTo !== inode || link.master === undefined) return false;
    return bridgesOf(links, attached)?.includes(link.master) ?? false;
  });
}

export const isVethKnown = (cache: CacheEntry | undefined): boolean => (cache?.hostInterfaces.length ?? 0) > 0;

/** `addedAt` is the uptime of our own ADD. A veth that was untraced by then, such as an uplink, is not that ADD's. */
export function untracedVethsOf(
  { untraced, links }: Pick<Survey, "untraced" | "links">,
  attached: Attached,
  addedAt = -Infinity,
): UntracedVeth[] {
  if (untraced.length === 0 || isVethKnown(attached.cache)) return [];
  const bridges = bridgesOf(links, attached);
  return untraced.filter(({ master = "", since }) => since > addedAt && (bridges?.includes(master) ?? true));
}

interface Particulars {
  /** The lease's own netns, which counts whatever its links. */
  readonly inode: number | undefined;
  /** The namespaces that are known to be other sandboxes' with the same address. They answer for themselves. */
  readonly twins: readonly number[];
  readonly addedAt: number | undefined;
}

/** A missing address proves nothing by itself: gVisor and Kata take it off the interface. */
export function wireSign(survey: Survey, attached: Attached, { inode, twins, addedAt }: Particulars): Sign {
  const carrier = survey.carriers
    .get(attached.address)
    ?.find((other) => other === inode || (!twins.includes(other) && mayReachNetwork(other, survey, attached.wiring)));
  if (carrier === survey.hostNetns) return yes("the node itself carries the address");
  if (carrier !== undefined) return yes(`netns net:[${carrier}] carries the address`);
  const veth = vethsOf(survey.links, attached, inode).find(({ leadsTo = 0 }) => !twins.includes(leadsTo));
  if (veth) return yes(`its veth ${veth.name} still exists`);
  const mac = attached.cache?.mac;
  const own = survey.linksByNetns.get(inode ?? 0)?.find((link) => mac !== undefined && link.mac === mac);
  if (own) return yes(`its interface ${own.name} still exists`);
  const [untraced] = untracedVethsOf(survey, attached, addedAt);
  if (survey.wireProblem !== undefined || !untraced) return problemSign(survey.wireProblem);
  return unseen(`veth ${untraced.name} leads to a netns that cannot be found, which may hold the address`);
}
