// A NodeView with lookup tables, so that judging costs the leases plus the node's size, and not their product.
import {
  presentInode,
  type ContainerProcess,
  type NodeView,
  type ObservedLease,
  type ObservedNetns,
} from "./node-view.ts";
import type { NetnsHolder, Topology } from "./observations.ts";
import { indexLinks, type LinkIndex } from "./wire-signs.ts";

export interface ViewIndex extends Topology {
  readonly view: NodeView;
  readonly links: LinkIndex;
  readonly namespaces: ReadonlyMap<number | undefined, ObservedNetns>;
  /** The inodes of the namespaces that carry each address, whether or not they have a link to this network. */
  readonly carriers: ReadonlyMap<string, readonly number[]>;
  readonly holders: ReadonlyMap<number | undefined, readonly NetnsHolder[]>;
  readonly processes: ReadonlyMap<string, readonly ContainerProcess[]>;
  /** The leases whose netns is at its path: by its inode, and by their address. */
  readonly presentIn: ReadonlyMap<number | undefined, readonly ObservedLease[]>;
  readonly presentAt: ReadonlyMap<string, readonly ObservedLease[]>;
  readonly byPodUid: ReadonlyMap<string | undefined, readonly ObservedLease[]>;
}

export function carriersOf(namespaces: Iterable<Pick<ObservedNetns, "inode" | "addresses">>): Map<string, number[]> {
  const carriers = new Map<string, number[]>();
  for (const { inode, addresses } of namespaces) {
    for (const address of new Set(addresses)) {
      if (!carriers.get(address)?.push(inode)) carriers.set(address, [inode]);
    }
  }
  return carriers;
}

export function indexView(view: NodeView): ViewIndex {
  const { namespaces, leases } = view;
  const present = leases.filter((lease) => presentInode(lease) !== undefined);
  return {
    view,
    hostNetns: view.hostNetns,
    linksByNetns: new Map(namespaces.flatMap(({ inode, links }) => (links ? [[inode, links] as const] : []))),
    foreign: new Set(namespaces.filter(({ isForeign }) => isForeign).map(({ inode }) => inode)),
    links: indexLinks(view.links, view.untraced, leases),
    namespaces: new Map(namespaces.map((netns) => [netns.inode, netns])),
    carriers: carriersOf(namespaces),
    holders: Map.groupBy(view.holders, ({ inode }) => inode),
    processes: Map.groupBy(view.processes, ({ containerId }) => containerId),
    presentIn: Map.groupBy(present, presentInode),
    presentAt: Map.groupBy(present, ({ address }) => address),
    byPodUid: Map.groupBy(leases, ({ record }) => record.pod?.uid),
  };
}
