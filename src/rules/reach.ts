// Whether a netns has a link to this network. Any user can make a netns, and two networks can share a subnet.
import type { Wiring } from "../core/setup.ts";
import type { NodeView } from "./node-view.ts";
import type { Link, Topology } from "./observations.ts";

/** Whether a pod that hangs on this link of the node would be on the network. */
export function isOnNetwork(link: Link, nodeLinks: readonly Link[], wiring: Wiring | undefined): boolean {
  if (!wiring || (wiring.kind !== "ptp" && wiring.device === undefined)) return true;
  const linkNamed = (name: string | undefined): Link | undefined => nodeLinks.find((other) => other.name === name);
  const segment = [wiring.device, linkNamed(wiring.device)?.master].filter((name) => name !== undefined);
  if (segment.includes(link.name) || segment.includes(link.master ?? "")) return true;
  // What is behind a route, or a master such as Open vSwitch, cannot be followed.
  return link.master === undefined ? link.peerIndex !== undefined : linkNamed(link.master)?.kind !== "bridge";
}

/** Indexes are each namespace's own, so a match both ways is only likely. */
export const isPair = (one: Link, other: Link): boolean =>
  one.peerIndex === other.index && other.peerIndex === one.index;

/** The links of the node that may be this link's other end, or its parent. */
export function nodeEndsOf(link: Link, inode: number, { hostNetns, linksByNetns }: Topology): Link[] {
  const mayBeVeth = link.kind === "veth" || link.kind === undefined;
  return (linksByNetns.get(hostNetns) ?? []).filter((end) =>
    mayBeVeth ? isPair(link, end) && (end.leadsTo ?? inode) === inode : end.index === link.peerIndex,
  );
}

function mayLeadThere(
  link: Link,
  inode: number,
  topology: Topology,
  wiring: Wiring | undefined,
  seen: Set<number>,
): boolean {
  if (link.peerIndex === undefined) {
    // A tap ends in a process: root's may be a VM on this network, and a user's is slirp.
    if (link.kind === "tun") return !topology.foreign.has(inode);
    return link.name !== "lo" && (link.kind === undefined || link.kind === "openvswitch");
  }
  const { hostNetns, linksByNetns } = topology;
  const nodeEnds = nodeEndsOf(link, inode, topology);
  if (nodeEnds.length > 0) return nodeEnds.some((end) => isOnNetwork(end, linksByNetns.get(hostNetns) ?? [], wiring));

  const ends = [...linksByNetns].flatMap(([other, links]) =>
    other === hostNetns || other === inode
      ? []
      : links.filter((end) => isPair(link, end)).map((end) => ({ other, end })),
  );
  // A nested cluster routes its pods. Only a bridge there could put them on our link.
  const isBridgedOn = ({ other, end }: (typeof ends)[number]): boolean => {
    if (end.master === undefined || seen.has(other)) return false;
    seen.add(other);
    const ports = linksByNetns.get(other)?.filter((port) => port.master !== undefined && port !== end) ?? [];
    return ports.some((port) => mayLeadThere(port, other, topology, wiring, seen));
  };
  return ends.length === 0 || ends.some(isBridgedOn);
}

/** True unless every link in the netns is shown to lead away from the network. */
export function mayReachNetwork(inode: number, topology: Topology, wiring: Wiring | undefined): boolean {
  if (inode === topology.hostNetns) return true;
  const links = topology.linksByNetns.has(topology.hostNetns) ? topology.linksByNetns.get(inode) : undefined;
  const seen = new Set([inode]);
  return links?.some((link) => mayLeadThere(link, inode, topology, wiring, seen)) ?? true;
}

/** Tells whether a netns may be on the network. One that was rewired still has pods of the earlier kind. */
export function reachTest(topology: Topology, view: Pick<NodeView, "wiring" | "leases">): (inode: number) => boolean {
  const all = [view.wiring, ...view.leases.map(({ wiring }) => wiring)];
  const wirings = [...new Map(all.map((wiring) => [JSON.stringify(wiring), wiring])).values()];
  return (inode) => wirings.some((wiring) => mayReachNetwork(inode, topology, wiring));
}
