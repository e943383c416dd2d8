// Finishes the look at the node, once it is known which namespaces the leases explain.
import { netnsOf } from "../../core/lease.ts";
import { inParallel } from "../../host/tools.ts";
import type { Occasion } from "../../rules/action.ts";
import type { Link, Survey, UntracedVeth } from "../../rules/observations.ts";
import { isOnNetwork, nodeEndsOf } from "../../rules/reach.ts";
import { isVethKnown, untracedVethsOf, vethsOf } from "../../rules/wire-signs.ts";
import { awaitLinksGone } from "../link-wait.ts";
import { presentInode, type Adoption, type LeaseUnderReview } from "./adopt.ts";
import type { Namespaces } from "./namespaces.ts";

/** Enters as much as it takes to tell where the links of these namespaces lead. */
export async function followLinks(
  { namespaces, wiring }: Pick<Adoption, "namespaces" | "wiring">,
  inodes: readonly number[],
): Promise<void> {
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

async function readCarriers(
  adoption: Adoption,
  reviews: readonly LeaseUnderReview[],
  isInRange: (address: string) => boolean,
): Promise<void> {
  const { namespaces } = adoption;
  const explained = new Set(reviews.filter(({ lease }) => lease.file).map(presentInode));
  const disputed = reviews.filter(({ lease, isPresent }) => !lease.file || isPresent.seen !== "yes");
  const inodeOf = ({ record }: LeaseUnderReview): number[] => [netnsOf(record.sandbox)?.inode ?? []].flat();
  await namespaces.readAddresses([
    ...namespaces.inodes().filter((inode) => !explained.has(inode)),
    ...disputed.flatMap(inodeOf),
  ]);
  // Their links tell whether the interface is still there, or the inode number is a stranger's.
  await namespaces.enterAll(disputed.filter(({ cache }) => cache?.mac !== undefined).flatMap(inodeOf));

  const owners = new Set(reviews.map((review) => `${review.address} ${presentInode(review) ?? ""}`));
  const leased = new Set(reviews.map(({ address }) => address));
  const strangers = [...namespaces.carriers()].flatMap(([address, inodes]) => {
    const others = inodes.filter((inode) => !owners.has(`${address} ${inode}`));
    return others.length > 0 && (leased.has(address) || isInRange(address)) ? others : [];
  });
  await followLinks(adoption, strangers);
}

async function findUntraced({ host, namespaces, cache, snapshot }: Adoption): Promise<UntracedVeth[]> {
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

async function readSockets(
  { host, namespaces }: Adoption,
  reviews: readonly LeaseUnderReview[],
): Promise<Map<number, string>> {
  const sockets = new Map<number, string>();
  await inParallel(reviews, async ({ record: { sandbox } }) => {
    if (sandbox?.kind !== "process") return;
    const path = namespaces.pathOf(sandbox.inode);
    // Without it the netns is taken to be the lease's own, which keeps the lease.
    const socket = path === undefined ? undefined : await host.kernelSocketIn(path).catch(() => undefined);
    if (socket !== undefined && host.inodeAt(path ?? "") === sandbox.inode) sockets.set(sandbox.inode, socket);
  });
  return sockets;
}

/** The uptime of our own ADD. A sandbox whose netns that ADD could not see may have had an untraced veth from the start. */
export const addedAt = ({ record }: LeaseUnderReview): number | undefined =>
  record.origin === "add" && netnsOf(record.sandbox) ? record.uptime : undefined;

/** The veths that keep a lease, and that the kernel may be tearing down. */
function mayBeDying(
  namespaces: Namespaces,
  untraced: readonly UntracedVeth[],
  gone: readonly LeaseUnderReview[],
): Set<string> {
  const { links } = namespaces;
  const veths = gone.flatMap((review) => [
    ...vethsOf(links, review),
    ...untracedVethsOf({ untraced, links }, review, addedAt(review)),
  ]);
  return new Set(veths.filter(({ leadsTo }) => leadsTo === undefined).map(({ name }) => name));
}

export interface Scope {
  readonly isInRange: (address: string) => boolean;
  readonly occasion: Occasion;
  /** An address may be in use with no lease. */
  readonly mayHaveUnleased: boolean;
}

export async function finishSurvey(
  adoption: Adoption,
  reviews: readonly LeaseUnderReview[],
  scope: Scope,
): Promise<Survey> {
  const { host, namespaces, node, snapshot } = adoption;
  await readCarriers(adoption, reviews, scope.isInRange);

  const gone = reviews.filter(
    ({ record, isPresent }) =>
      isPresent.seen === "no" && record.node.boot === node.boot && record.sandbox?.kind !== "vm",
  );
  const mayHaveUntracedVeth = ({ cache, lease, isPresent }: LeaseUnderReview): boolean =>
    !isVethKnown(cache) && (isPresent.seen === "no" || !lease.file);
  const needsTracing = scope.mayHaveUnleased || !snapshot.note || reviews.some(mayHaveUntracedVeth);
  const untraced = needsTracing ? await findUntraced(adoption) : [];
  const dying = mayBeDying(namespaces, untraced, gone);
  const stayed = await awaitLinksGone(host, [...dying], scope.occasion);
  const exists = ({ name }: Link): boolean => !dying.has(name) || stayed.has(name);

  const sockets = await readSockets(adoption, gone);
  const scan = await host.scanProcesses();
  // A tool that hung has used up this scan's time, and is the one to blame.
  const scanProblem = scan.problem && [namespaces.problem ?? [], scan.problem].flat().join("; ");
  return {
    scans: [namespaces.scan, { ...scan, problem: scanProblem }],
    holders: namespaces.holderScan.holders,
    holderProblem: namespaces.holderScan.problem,
    hostNetns: namespaces.hostNetns,
    linksByNetns: namespaces.linksByNetns,
    foreign: namespaces.foreign,
    carriers: namespaces.carriers(),
    sockets,
    links: namespaces.links.filter(exists),
    untraced: untraced.filter(exists),
    wireProblem: namespaces.problem,
  };
}
