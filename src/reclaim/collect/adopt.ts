// Gives every lease a record: its own, or one pieced together for a lease that host-local made.
import { messageOf } from "../../core/errors.ts";
import {
  belongsTo,
  isSameOwner,
  netnsOf,
  type Lease,
  type LeaseRecord,
  type NodeIdentity,
  type Sandbox,
} from "../../core/lease.ts";
import type { Setup, Wiring } from "../../core/setup.ts";
import type { Host } from "../../host/host.ts";
import type { Cache } from "../../host/runtime/cni-cache.ts";
import { inParallel } from "../../host/tools.ts";
import { NO, unseen, type Sign } from "../../rules/evidence.ts";
import type { CacheEntry } from "../../rules/observations.ts";
import { isVethKnown, type Attached } from "../../rules/wire-signs.ts";
import { newToken } from "../../store/changes.ts";
import type { Snapshot } from "../snapshot.ts";
import type { Namespaces } from "./namespaces.ts";

/** A lease, with what is known of its sandbox. */
export interface LeaseUnderReview extends Attached {
  readonly lease: Lease;
  readonly record: LeaseRecord;
  readonly setup: Setup | undefined;
  readonly isPresent: Sign;
}

export interface Adoption {
  readonly host: Host;
  readonly snapshot: Snapshot;
  readonly namespaces: Namespaces;
  readonly cache: Cache;
  /** The node and the wiring that unrecorded leases are taken to belong to. */
  readonly node: NodeIdentity;
  readonly wiring: Wiring | undefined;
}

/** The inode of the lease's netns, if that is at its path. */
export const presentInode = ({ record, isPresent }: LeaseUnderReview): number | undefined =>
  isPresent.seen === "yes" ? netnsOf(record.sandbox)?.inode : undefined;

/** The cached path may have been reused, so the netns there is the lease's only if something bears that out. */
async function isBorneOut(namespaces: Namespaces, inode: number, entry: CacheEntry): Promise<boolean> {
  const veths = (): (number | undefined)[] =>
    namespaces.links
      .filter(({ name, peerIndex }) => peerIndex !== undefined && entry.hostInterfaces.includes(name))
      .map(({ leadsTo }) => leadsTo);
  // A veth goes with its netns, so where the cached one is gone, a process at that path is a later sandbox's.
  const hasLostVeth = isVethKnown(entry) && namespaces.problem === undefined && veths().length === 0;
  const hasSign = (): boolean =>
    namespaces.addressesOf(inode).some((address) => entry.addresses.includes(address)) ||
    veths().includes(inode) ||
    (entry.mac !== undefined && (namespaces.linksByNetns.get(inode) ?? []).some(({ mac }) => mac === entry.mac)) ||
    (namespaces.scan.threads.has(inode) && inode !== namespaces.hostNetns && !hasLostVeth);
  if (hasSign()) return true;
  const problem = await namespaces.enter(inode);
  if (hasSign()) return true;
  const isUnread = inode !== namespaces.hostNetns && !namespaces.linksByNetns.has(inode);
  if (isUnread) throw new Error(problem ?? `netns net:[${inode}] is out of reach`);
  return false;
}

async function locate({ host, namespaces }: Adoption, path: string, entry: CacheEntry): Promise<Sandbox | undefined> {
  const sandbox = host.identifySandbox(path);
  const netns = netnsOf(sandbox);
  // A plain file here is the mount point that an unmounted netns left behind.
  return sandbox.kind === "vm" || (netns && (await isBorneOut(namespaces, netns.inode, entry))) ? sandbox : undefined;
}

/** An adoption that found no netns is tried again: the cache or the mount may not have been visible then. */
function isSettled({ origin, sandbox, node }: LeaseRecord, boot: string): boolean {
  return origin === "add" || (origin === "cache" && (sandbox?.kind !== "missing" || node.boot !== boot));
}

function recordWhenFirstSeen({ host, node, snapshot }: Adoption, lease: Lease): LeaseRecord {
  const earlier =
    lease.record ?? (lease.file ? undefined : snapshot.note?.displaced?.find((other) => isSameOwner(other, lease)));
  const token = lease.record?.token ?? newToken();
  if (earlier?.node.boot === node.boot) return { ...earlier, token };
  const { containerId, ifname } = lease;
  return { containerId, ifname, token, origin: "seen", node, uptime: host.uptime(), cri: false };
}

async function review(adoption: Adoption, lease: Lease, cache: CacheEntry | undefined): Promise<LeaseUnderReview> {
  const { host, node, snapshot } = adoption;
  const { address, containerId, ifname } = lease;
  const setup = snapshot.setups.byId.get(lease.record?.setup ?? "");
  const known = { lease, address, cache, setup, wiring: setup?.wiring ?? cache?.wiring ?? adoption.wiring };
  const presenceOf = ({ sandbox, node: { boot } }: LeaseRecord): Sign =>
    sandbox && boot === node.boot ? host.isPresent(sandbox) : NO;
  if (lease.record && isSettled(lease.record, node.boot)) {
    return { ...known, record: lease.record, isPresent: presenceOf(lease.record) };
  }

  const firstSeen = recordWhenFirstSeen(adoption, lease);
  const record = { ...firstSeen, pod: cache?.pod ?? firstSeen.pod };
  if (cache?.netnsPath === undefined) {
    const problem = adoption.cache.problems.get(`${containerId}-${ifname}`) ?? adoption.cache.problems.get("");
    return { ...known, record, isPresent: problem === undefined ? NO : unseen(problem) };
  }
  try {
    const found = await locate(adoption, cache.netnsPath, cache);
    const sandbox = found ?? { kind: "missing", path: cache.netnsPath };
    const located: LeaseRecord = { ...record, origin: "cache", sandbox, cri: cache.isCri };
    return { ...known, record: located, isPresent: found ? presenceOf(located) : NO };
  } catch (error) {
    return { ...known, record, isPresent: unseen(`its netns cannot be looked at: ${messageOf(error)}`) };
  }
}

export async function reviewLeases(adoption: Adoption, leases: readonly Lease[]): Promise<LeaseUnderReview[]> {
  const entries = new Map<string, CacheEntry[]>();
  for (const entry of adoption.cache.entries) {
    entries.set(entry.containerId, [...(entries.get(entry.containerId) ?? []), entry]);
  }
  const reviews: LeaseUnderReview[] = [];
  await inParallel(leases.entries(), async ([index, lease]) => {
    // An ID can come back, and the entry of its earlier life names other addresses.
    const cache = entries
      .get(lease.containerId)
      ?.find((entry) => belongsTo(lease, entry) && entry.addresses.includes(lease.address));
    reviews[index] = await review(adoption, lease, cache);
  });
  return reviews;
}

/** The sandboxes that libcni's cache remembers and that have no lease, the newest first. `rm -rf` makes these. */
export async function reviewLostLeases(
  adoption: Adoption,
  leased: readonly LeaseUnderReview[],
  isInRange: (address: string) => boolean,
): Promise<LeaseUnderReview[]> {
  const byAddress = new Map(leased.map((other) => [other.address, other]));
  const lost = [...adoption.cache.entries]
    .sort((one, other) => other.modified - one.modified)
    .flatMap((entry) =>
      entry.addresses
        .filter((address) => {
          const lease = byAddress.get(address)?.lease;
          return !(lease && belongsTo(lease, entry)) && isInRange(address);
        })
        .map((address): Lease => ({
          address,
          containerId: entry.containerId,
          ifname: entry.ifname,
          file: undefined,
          record: undefined,
        })),
    );
  // An old entry can name the path and the address that a leased sandbox has now.
  return (await reviewLeases(adoption, lost)).filter((found) => {
    const holder = byAddress.get(found.address);
    return !holder || presentInode(found) === undefined || presentInode(found) !== presentInode(holder);
  });
}
