// Decides which namespaces have to be entered, once it is known which of them the leases explain.
import { formatAddress } from "../../core/address.ts";
import { netnsOf } from "../../core/lease.ts";
import type { RangeSet } from "../../core/ranges.ts";
import { lacksHostEnd } from "../../core/setup.ts";
import { inParallel } from "../../host/tools.ts";
import type { Trigger } from "../../rules/action.ts";
import { presentInode, type ObservedLease } from "../../rules/node-view.ts";
import type { Link, UntracedVeth } from "../../rules/observations.ts";
import { isOnNetwork, nodeEndsOf, reachTest } from "../../rules/reach.ts";
import { carriersOf } from "../../rules/view-index.ts";
import { indexLinks, untracedVethsFor, untracedVethsOf, vethsOf } from "../../rules/wire-signs.ts";
import { awaitLinksGone } from "../link-wait.ts";
import type { Sources } from "./adopt.ts";

/** Enters as much as it takes to tell where the links of these namespaces lead. */
async function followLinks({ namespaces, wiring }: Sources, inodes: readonly number[]): Promise<void> {
  // One that is not entered counts as being on the network, which for these is known already.
  const onNetwork = new Set(
    namespaces.links
      .filter((link) => link.leadsTo !== undefined && isOnNetwork(link, namespaces.links, wiring))
      .map(({ leadsTo }) => leadsTo),
  );
  const open = inodes.filter((inode) => !onNetwork.has(inode) && inode !== namespaces.hostNetns);
  await namespaces.enterAll(open);
  const endsElsewhere = (inode: number): boolean =>
    (namespaces.linksByNetns.get(inode) ?? []).some(
      (link) =>
        link.kind === "veth" && link.peerIndex !== undefined && nodeEndsOf(link, inode, namespaces).length === 0,
    );
  if (open.some(endsElsewhere)) await namespaces.enterAll(namespaces.inodes());
}

/** Reads the addresses of the namespaces that no lease explains, and follows the links of those that carry one of ours. */
export async function readCarriers(sources: Sources, leases: readonly ObservedLease[]): Promise<void> {
  const { namespaces, isInRange } = sources;
  const explained = new Set(leases.filter(({ lease }) => lease.file).map(presentInode));
  const disputed = leases.filter(({ lease, isPresent }) => !lease.file || isPresent.seen !== "yes");
  const inodeOf = ({ record }: ObservedLease): number[] => [netnsOf(record.sandbox)?.inode ?? []].flat();
  await namespaces.readAddresses([
    ...namespaces.inodes().filter((inode) => !explained.has(inode)),
    ...disputed.flatMap(inodeOf),
  ]);
  // Their links tell whether the interface is still there, or the inode number is a stranger's.
  await namespaces.enterAll(disputed.filter(({ cache }) => cache?.mac !== undefined).flatMap(inodeOf));

  const owners = new Set(leases.map((lease) => `${lease.address} ${presentInode(lease) ?? ""}`));
  const leased = new Set(leases.map(({ address }) => address));
  const strangers = [...carriersOf(namespaces.describe())].flatMap(([address, inodes]) => {
    const others = inodes.filter((inode) => !owners.has(`${address} ${inode}`));
    return others.length > 0 && (leased.has(address) || isInRange(address)) ? others : [];
  });
  await followLinks(sources, strangers);
}

export async function findUntraced({ host, namespaces, cache, snapshot }: Sources): Promise<UntracedVeth[]> {
  const named = new Set(cache.entries.flatMap(({ hostInterfaces }) => hostInterfaces));
  const untraced = (): Link[] =>
    namespaces.links.filter(({ name, master, peerIndex, leadsTo }) => {
      return master !== undefined && peerIndex !== undefined && leadsTo === undefined && !named.has(name);
    });
  if (untraced().length === 0) return [];
  const reached = new Set(namespaces.links.map(({ leadsTo }) => leadsTo));
  await namespaces.enterAll(namespaces.inodes().filter((inode) => !reached.has(inode)));
  const sinceOf = ({ index }: Link): number | undefined => snapshot.note?.untraced?.[index];
  // A netns can have a second veth. One that was looked for in vain before is not looked for so hard again.
  if (untraced().some((link) => sinceOf(link) === undefined)) await namespaces.enterAll(namespaces.inodes());
  return untraced().map((link) => ({ ...link, since: sinceOf(link) ?? host.uptime() }));
}

/** The leases of this boot whose netns has left its path. */
const withNetnsGone = ({ node }: Sources, leases: readonly ObservedLease[]): ObservedLease[] =>
  leases.filter(
    ({ record, isPresent }) =>
      isPresent.seen === "no" && record.node.boot === node.boot && record.sandbox?.kind !== "vm",
  );

/** Waits for the veths that keep a lease and that the kernel may be tearing down. Resolves to the names of those that went. */
export async function awaitDyingVeths(
  sources: Sources,
  leases: readonly ObservedLease[],
  untraced: readonly UntracedVeth[],
  trigger: Trigger,
): Promise<Set<string>> {
  const links = indexLinks(sources.namespaces.links, untraced, leases);
  const dying = new Set<string>();
  for (const lease of withNetnsGone(sources, leases)) {
    for (const { name, leadsTo } of [...vethsOf(links, lease), ...untracedVethsOf(links, lease)]) {
      if (leadsTo === undefined) dying.add(name);
    }
  }
  const stayed = await awaitLinksGone(sources.host, [...dying], trigger);
  return new Set([...dying].filter((name) => !stayed.has(name)));
}

/** By inode. They tell whether a process's netns is still the lease's, or only has its number. */
export async function readKernelSockets(
  sources: Sources,
  leases: readonly ObservedLease[],
): Promise<Map<number, string>> {
  const { host, namespaces } = sources;
  const sockets = new Map<number, string>();
  await inParallel(withNetnsGone(sources, leases), async ({ record: { sandbox } }) => {
    if (sandbox?.kind !== "process") return;
    const path = namespaces.pathOf(sandbox.inode);
    // Without it the netns is taken to be the lease's own, which keeps the lease.
    const socket = path === undefined ? undefined : await host.kernelSocketIn(path).catch(() => undefined);
    if (socket !== undefined && host.inodeAt(path ?? "") === sandbox.inode) sockets.set(sandbox.inode, socket);
  });
  return sockets;
}

export function describeUntraced(
  { namespaces, wiring }: Sources,
  untraced: readonly UntracedVeth[],
  rangeSets: readonly RangeSet[],
): string | undefined {
  const links = indexLinks(namespaces.links, untraced, []);
  const [veth] = rangeSets
    .flat()
    .flatMap(({ family, first }) =>
      untracedVethsFor(links, { address: formatAddress({ family, value: first }), wiring }),
    );
  return veth && `veth ${veth.name} leads to a netns that cannot be found`;
}

/** gVisor and Kata answer from a process, and have no address on their interface. `ownInode` is the calling ADD's netns. */
export async function describeOwnStack(
  sources: Sources,
  leases: readonly ObservedLease[],
  ownInode: number | undefined,
): Promise<string | undefined> {
  const { namespaces, wiring, isInRange } = sources;
  const explained = new Set([ownInode, ...leases.map(presentInode)]);
  const candidates = namespaces
    .inodes()
    .filter((inode) => namespaces.scan.threads.has(inode) && !explained.has(inode))
    .filter((inode) => !namespaces.addressesOf(inode).some(isInRange));
  const hasVeth = (inode: number): boolean =>
    namespaces.links.some((link) => link.leadsTo === inode && isOnNetwork(link, namespaces.links, wiring));
  const isSeenFromNode = wiring !== undefined && !lacksHostEnd(wiring);
  if (!isSeenFromNode) await followLinks(sources, candidates);
  const found = candidates.find(isSeenFromNode ? hasVeth : reachTest(namespaces, { wiring, leases }));
  return found === undefined
    ? undefined
    : `netns net:[${found}] has a process and a link to the network, but no address`;
}
