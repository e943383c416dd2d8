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
import type { Wiring } from "../../core/setup.ts";
import type { Cache } from "../../host/runtime/cni-cache.ts";
import type { SweepHost } from "../../host/sweep-host.ts";
import { inParallel } from "../../host/tools.ts";
import { NO, unseen, type Sign } from "../../rules/evidence.ts";
import { presentInode, type ObservedLease } from "../../rules/node-view.ts";
import type { CachedSandbox, Place } from "../../rules/observations.ts";
import { isVethKnown } from "../../rules/wire-signs.ts";
import { newToken } from "../../store/changes.ts";
import type { Snapshot } from "../snapshot.ts";
import type { Namespaces } from "./namespaces.ts";

/** What a look has to go by, before it comes to the leases. */
export interface Sources {
  readonly host: SweepHost;
  readonly place: Place;
  readonly snapshot: Snapshot;
  readonly namespaces: Namespaces;
  readonly cache: Cache;
  /** The node and the wiring that unrecorded leases are taken to belong to. */
  readonly node: NodeIdentity;
  readonly wiring: Wiring | undefined;
  readonly isInRange: (address: string) => boolean;
}

/** The cached path may have been reused, so the netns there is the lease's only if something bears that out. */
async function isBorneOut(namespaces: Namespaces, inode: number, entry: CachedSandbox): Promise<boolean> {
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

async function locate({ host, namespaces }: Sources, path: string, entry: CachedSandbox): Promise<Sandbox | undefined> {
  const sandbox = host.identifySandbox(path);
  const netns = netnsOf(sandbox);
  // A plain file here is the mount point that an unmounted netns left behind.
  return sandbox.kind === "vm" || (netns && (await isBorneOut(namespaces, netns.inode, entry))) ? sandbox : undefined;
}

/** An adoption that found no netns is tried again: the cache or the mount may not have been visible then. */
function isSettled({ origin, sandbox, node }: LeaseRecord, boot: string): boolean {
  return origin === "add" || (origin === "cache" && (sandbox?.kind !== "missing" || node.boot !== boot));
}

function recordWhenFirstSeen({ host, node, place, snapshot }: Sources, lease: Lease): LeaseRecord {
  const { containerId, ifname, file, record } = lease;
  const earlier = record ?? (file ? undefined : snapshot.note?.displaced?.find((other) => isSameOwner(other, lease)));
  const token = record?.token ?? newToken();
  // A power cut cannot have emptied a file that was made in this boot.
  const isReserved =
    record?.isReserved ?? ((containerId === "" && (file?.modified ?? 0) >= place.startedAt) || undefined);
  if (earlier?.node.boot === node.boot) return { ...earlier, token, isReserved };
  const seenAt = { uptime: host.uptime(), awake: host.awake() };
  return { containerId, ifname, token, origin: "seen", node, ...seenAt, isReserved, cri: false };
}

async function observeLease(sources: Sources, lease: Lease, cache: CachedSandbox | undefined): Promise<ObservedLease> {
  const { host, node, snapshot } = sources;
  const { address, containerId, ifname } = lease;
  const setup = snapshot.setups.byId.get(lease.record?.setup ?? "");
  const known = { lease, address, cache, wiring: setup?.wiring ?? cache?.wiring ?? sources.wiring };
  const presenceOf = ({ sandbox, node: { boot } }: LeaseRecord): Sign =>
    sandbox && boot === node.boot ? host.isPresent(sandbox) : NO;
  if (lease.record && isSettled(lease.record, node.boot)) {
    return { ...known, record: lease.record, isPresent: presenceOf(lease.record) };
  }

  const firstSeen = recordWhenFirstSeen(sources, lease);
  const record = { ...firstSeen, pod: cache?.pod ?? firstSeen.pod };
  if (cache?.netnsPath === undefined) {
    const problem = sources.cache.problems.get(`${containerId}-${ifname}`) ?? sources.cache.problems.get("");
    return { ...known, record, isPresent: problem === undefined ? NO : unseen(problem) };
  }
  try {
    const found = await locate(sources, cache.netnsPath, cache);
    const sandbox = found ?? { kind: "missing", path: cache.netnsPath };
    const located: LeaseRecord = { ...record, origin: "cache", sandbox, cri: cache.isCri };
    return { ...known, record: located, isPresent: found ? presenceOf(located) : NO };
  } catch (error) {
    return { ...known, record, isPresent: unseen(`its netns cannot be looked at: ${messageOf(error)}`) };
  }
}

export async function observeLeases(sources: Sources, leases: readonly Lease[]): Promise<ObservedLease[]> {
  const entries = Map.groupBy(sources.cache.entries, ({ containerId }) => containerId);
  const observed: ObservedLease[] = [];
  await inParallel(leases.entries(), async ([index, lease]) => {
    // An ID can come back, and the entry of its earlier life names other addresses.
    const cache = entries
      .get(lease.containerId)
      ?.find((entry) => belongsTo(lease, entry) && entry.addresses.includes(lease.address));
    observed[index] = await observeLease(sources, lease, cache);
  });
  return observed;
}

/** The sandboxes that libcni's cache remembers and that have no lease, the newest first. `rm -rf` makes these. */
export async function observeLostLeases(sources: Sources, leased: readonly ObservedLease[]): Promise<ObservedLease[]> {
  const byAddress = new Map(leased.map((other) => [other.address, other]));
  const lost = [...sources.cache.entries]
    .sort((one, other) => other.modified - one.modified)
    .flatMap((entry) =>
      entry.addresses
        .filter((address) => {
          const lease = byAddress.get(address)?.lease;
          return !(lease && belongsTo(lease, entry)) && sources.isInRange(address);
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
  return (await observeLeases(sources, lost)).filter((found) => {
    const holder = byAddress.get(found.address);
    return !holder || presentInode(found) === undefined || presentInode(found) !== presentInode(holder);
  });
}
