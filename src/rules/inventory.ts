// The addresses that are in use with no lease. `rm -rf` is the folk remedy for a full range, and it makes these.
import { formatAddress } from "../core/address.ts";
import { netnsOf } from "../core/lease.ts";
import { isInRanges, type RangeSet } from "../core/ranges.ts";
import { lacksHostEnd } from "../core/setup.ts";
import { NO_NETNS, type AddressInUse } from "../core/sweep-note.ts";
import { isLost, type NodeView } from "./node-view.ts";
import { reachTest } from "./reach.ts";
import type { ViewIndex } from "./view-index.ts";
import { mismatchWith, viewProblemOf } from "./visibility.ts";

/** A larger range set is probed an address at a time, by the ADD that is about to give it. */
const LARGEST_PROBED_SET = 512n;

export interface Inventory {
  readonly inUse: readonly AddressInUse[];
  /** Each ADD has to ask the link for its own address. */
  readonly isUnsettled: boolean;
  /** Why an address in use may have been missed. */
  readonly problem: string | undefined;
  /** Whether a later inventory may see more. */
  readonly isWorthRepeating: boolean;
}

export const mayHaveUnleased = ({ isInventory, note }: Pick<NodeView, "isInventory" | "note">): boolean =>
  isInventory || note?.isUnsettled === true || (note?.inUse.length ?? 0) > 0;

/** Those that a netns on this network carries, or that the node routes to a veth, and that no lease answers for. */
function findUnleased(index: ViewIndex, rangeSets: readonly RangeSet[]): AddressInUse[] {
  const { view } = index;
  const reaches = reachTest(index, view);
  const records = new Map(
    view.leases.filter(({ lease }) => lease.file).map(({ address, record }) => [address, record]),
  );
  const carried = [...index.carriers].flatMap(([address, inodes]) => {
    const record = records.get(address);
    const others = inodes.filter((inode) => inode !== view.hostNetns && inode !== netnsOf(record?.sandbox)?.inode);
    const sandboxes = others.length > 0 && isInRanges(rangeSets, address) ? others.filter(reaches) : [];
    // A lease whose netns is not known is taken to answer for a sole carrier.
    const isOwn = record !== undefined && !record.sandbox && sandboxes.length === 1;
    return isOwn ? [] : sandboxes.map((inode) => ({ address, inode }));
  });
  const isCarried = new Set(carried.map(({ address }) => address));
  const routed = [...index.links.byRoute]
    .filter(([address]) => !records.has(address) && !isCarried.has(address) && isInRanges(rangeSets, address))
    .map(([address, { leadsTo = NO_NETNS }]) => ({ address, inode: leadsTo }));
  return [...carried, ...routed];
}

const isSmall = (set: RangeSet): boolean =>
  set.reduce((sum, { first, last }) => sum + last - first + 1n, 0n) <= LARGEST_PROBED_SET;

/** All of a small set. One address of a large set shows whether its ADDs will be able to ask. */
function sampleOf(set: RangeSet): string[] {
  const ranges = isSmall(set) ? set : set.slice(0, 1).map((range) => ({ ...range, first: range.last }));
  return ranges.flatMap(({ family, first, last, gateway }) =>
    Array.from({ length: Number(last - first) + 1 }, (_, offset) => first + BigInt(offset))
      .filter((value) => value !== gateway.value)
      .map((value) => formatAddress({ family, value })),
  );
}

/** What is known of the addresses with no lease before the link is asked. */
interface Findings {
  /** Why some sandbox may have gone unseen. */
  readonly gap: string | undefined;
  readonly inUse: readonly AddressInUse[];
  /** They were in use at the last sweep, and this one might not see their sandbox. */
  readonly open: readonly AddressInUse[];
  /** The range is asked for a sandbox that may have gone unseen. */
  readonly isSearch: boolean;
  readonly asksRange: boolean;
}

/** An address that was known to be in use is forgotten only by a sweep that would have seen it, or that asked. */
function findingsOf(index: ViewIndex, rangeSets: readonly RangeSet[]): Findings {
  const { view } = index;
  const gap = viewProblemOf(view) ?? view.unseenSandbox;
  const seen = findUnleased(index, rangeSets);
  const seenAddresses = new Set(seen.map(({ address }) => address));
  const missing = (view.note?.inUse ?? []).filter(({ address }) => !seenAddresses.has(address));
  const isElsewhere = mismatchWith(view, view.node) !== undefined;
  const isBeyondUs = ({ address }: AddressInUse): boolean => isElsewhere || !isInRanges(rangeSets, address);
  // A socket alone can keep a macvlan's netns answering, and nothing on the node shows it.
  const mayBeUnseen = gap !== undefined || lacksHostEnd(view.wiring);
  const isSearch = view.mayProbeRange && gap !== undefined && (view.isInventory || view.note?.isUnsettled === true);
  // Another host netns has no link to ask, so a cache entry may be all that shows a running pod.
  const cached = view.self.hostNetns === view.node.hostNetns ? [] : view.leases.filter(isLost);
  return {
    gap,
    inUse: [...seen, ...missing.filter(isBeyondUs), ...cached.map(({ address }) => ({ address, inode: NO_NETNS }))],
    open: missing.filter((used) => !isBeyondUs(used) && (mayBeUnseen || used.inode === NO_NETNS)),
    isSearch,
    asksRange: isSearch || (view.mayProbeRange && view.isInventory && mayBeUnseen),
  };
}

/** The addresses with no lease that the link has to be asked for. */
export function addressesToProbe(index: ViewIndex, rangeSets: readonly RangeSet[]): string[] {
  const { inUse, open, asksRange } = findingsOf(index, rangeSets);
  const accounted = new Set(
    [...inUse, ...index.view.leases.filter((lease) => !isLost(lease))].map(({ address }) => address),
  );
  const cached = index.view.leases.filter(isLost).map(({ address }) => address);
  const vacant = asksRange
    ? [...rangeSets.flatMap(sampleOf), ...cached].filter((address) => !accounted.has(address))
    : [];
  return [...new Set([...open.map(({ address }) => address), ...vacant])];
}

export function takeInventory(index: ViewIndex, rangeSets: readonly RangeSet[]): Inventory {
  const { view } = index;
  const { gap, inUse, open, isSearch, asksRange } = findingsOf(index, rangeSets);
  const { answered, outcome, problem } = view.rangeProbe ?? { answered: [] };
  const hasFailed = outcome === "failed";
  // A pod's own stack can miss one question. While it may be there, only an ADD in need takes silence for an answer.
  const staysUnheard = answered
    ? gap !== undefined && view.trigger !== "shortage"
    : gap !== undefined || outcome !== "skipped";
  const heard = new Set(answered);
  const staying = open.filter(({ address }) => heard.delete(address) || staysUnheard);
  // An ADD that came before the inventory gives its address back if that answers, and then no lease guards it.
  const hasEarlyLease =
    view.isDirectoryUnknown && view.leases.some(({ lease }) => lease.file && lease.record?.origin === "add");
  const isPremature = asksRange && hasEarlyLease;
  return {
    inUse: [...inUse, ...staying, ...[...heard].map((address) => ({ address, inode: NO_NETNS }))],
    isUnsettled: isPremature || (isSearch && (answered ? !rangeSets.every(isSmall) : hasFailed)),
    problem: isSearch && !answered ? `${gap ?? ""}, and the link cannot be asked: ${problem}` : undefined,
    isWorthRepeating: viewProblemOf(view) !== undefined || hasFailed || isPremature,
  };
}
